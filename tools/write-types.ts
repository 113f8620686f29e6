import { writeFileSync } from "node:fs";
import { generateTypes, TYPES_FILE } from "./schema-types.js";

writeFileSync(TYPES_FILE, await generateTypes());
