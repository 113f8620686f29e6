// Generated from schemas/ by `npm run types`. Do not edit.

/**
 * NAME.jsonl.meta.json of a bandwidth run.
 */
export interface BandwidthConditions {
  /**
   * 1, the only version of this file
   */
  format?: 1;
  /**
   * "bandwidth"
   */
  kind: "bandwidth";
  /**
   * an object with the name of what took the timings
   */
  harness: {
    /**
     * a name of letters, digits, spaces, dots, plus signs and hyphens
     */
    name: string;
    /**
     * a version in quotes, such as "0.6.3", or "unknown"
     */
    version?: string;
  };
  /**
   * the factor above 0 that the verdicts used
   */
  threshold?: number;
  /**
   * "standalone" or "overlapped": the speeds that the verdicts used
   */
  verdict_pair?: "standalone" | "overlapped";
  /**
   * the host link, such as PCIe 4 x16, in letters, digits and simple punctuation
   */
  link?: string;
  /**
   * a whole number of physical cores
   */
  cpu_cores?: number;
  /**
   * a version in quotes, such as "0.6.3", or "unknown"
   */
  driver?: string;
  /**
   * a date such as 2026-12-25, optionally with a time such as T14:30:00Z
   */
  captured_at?: string;
  /**
   * who took the measurement, usually a GitHub login (at most 100 characters)
   */
  contributor?: string;
  /**
   * a public http or https address
   */
  source_url?: string;
  /**
   * text of at most 4,000 characters
   */
  notes?: string;
  /**
   * 64 lower-case hex digits, as written by the tools
   */
  records_sha256?: string;
}

/**
 * One line of a bandwidth run: one repetition of a ceiling, or the speeds of one expert format.
 */
export interface BandwidthRecord {
  /**
   * "measured" or "mock", as written by the harness
   */
  source: "measured" | "mock";
  /**
   * a silicon key from the catalog, in quotes
   */
  silicon: string;
  /**
   * "captured", "self_reported" or "mock"
   */
  silicon_provenance?: "captured" | "self_reported" | "mock";
  /**
   * experts, or the name of a ceiling such as device_read
   */
  measure:
    | "experts"
    | "device_copy"
    | "device_read"
    | "gemm_bf16"
    | "gemm_fp16"
    | "gemm_bf16_sustained"
    | "host_to_device"
    | "device_to_host"
    | "host_read";
  /**
   * one repetition of a ceiling, above 0: TFLOP/s for gemm, else decimal GB/s
   */
  value?: number;
  /**
   * a whole number of CPU threads
   */
  threads?: number;
  /**
   * the size of the buffer in bytes
   */
  buffer_bytes?: number;
  /**
   * the expert format, in letters, digits and simple punctuation
   */
  format?: string;
  /**
   * the model whose geometry was used, in letters, digits and simple punctuation
   */
  workload?: string;
  /**
   * the size of one expert in bytes
   */
  expert_bytes?: number;
  /**
   * the CPU's instruction set, in letters, digits and simple punctuation
   */
  cpu_moe_isa?: string;
  /**
   * a speed above 0 in decimal GB/s: experts on the CPU, alone
   */
  cpu_moe_gbs?: number;
  /**
   * a speed above 0 in decimal GB/s: experts over the host link, alone
   */
  pcie_gather_gbs?: number;
  /**
   * a speed above 0 in decimal GB/s: the CPU while the link is busy
   */
  cpu_moe_overlap_gbs?: number;
  /**
   * a speed above 0 in decimal GB/s: the link while the CPU is busy
   */
  pcie_gather_overlap_gbs?: number;
  /**
   * cpu_moe_gbs / pcie_gather_gbs as the tool stored it
   */
  ratio?: number;
  /**
   * "hybrid", "offload", "cpu" or "fused"
   */
  recommended?: "hybrid" | "offload" | "cpu" | "fused";
  /**
   * "hybrid", "offload", "cpu" or "fused"
   */
  listed_verdict?: "hybrid" | "offload" | "cpu" | "fused";
}

/**
 * NAME.jsonl.meta.json of a blocks run.
 */
export interface BlocksConditions {
  /**
   * 1, the only version of this file
   */
  format?: 1;
  /**
   * "blocks"
   */
  kind: "blocks";
  /**
   * an object such as {"name": "llama.cpp", "version": "b7700"}
   */
  server: {
    /**
     * a name of letters, digits, spaces, dots, plus signs and hyphens
     */
    name: string;
    /**
     * a version in quotes, such as "0.6.3", or "unknown"
     */
    version: string;
    /**
     * a compute backend in lower case, such as cuda, rocm, vulkan, metal or cpu
     */
    backend?: string;
    /**
     * a list of launch flags, each in quotes
     *
     * @maxItems 400
     *
     * Items: one launch flag or value, in quotes
     */
    args?: string[];
  };
  /**
   * an object with the name of what took the timings
   */
  harness?: {
    /**
     * a name of letters, digits, spaces, dots, plus signs and hyphens
     */
    name: string;
    /**
     * a version in quotes, such as "0.6.3", or "unknown"
     */
    version?: string;
  };
  /**
   * f32, f16, bf16, fp8, fp4, int2 to int8 or a GGUF quant name such as Q4_K_M
   */
  weights: string;
  /**
   * f32, f16, bf16, fp8, fp4, int2 to int8 or a GGUF quant name such as Q4_K_M
   */
  kv_cache?: string;
  /**
   * a whole number of accelerators, 1 or more
   */
  devices?: number;
  /**
   * the name of the CPU, where it ran the model or a part of it
   */
  cpu?: string;
  /**
   * a version in quotes, such as "0.6.3", or "unknown"
   */
  driver?: string;
  /**
   * the benchmark models' hidden size
   */
  hidden: number;
  /**
   * their head dimension
   */
  head_dim?: number;
  /**
   * their vocabulary size
   */
  vocab?: number;
  /**
   * true or false: whether the weights were random
   */
  random_weights?: boolean;
  /**
   * a date such as 2026-12-25, optionally with a time such as T14:30:00Z
   */
  captured_at?: string;
  /**
   * who took the measurement, usually a GitHub login (at most 100 characters)
   */
  contributor?: string;
  /**
   * a public http or https address
   */
  source_url?: string;
  /**
   * text of at most 4,000 characters
   */
  notes?: string;
  /**
   * 64 lower-case hex digits, as written by the tools
   */
  records_sha256?: string;
}

/**
 * One line of a blocks run: one timing of a model that repeats one block.
 */
export interface BlocksRecord {
  /**
   * "measured" or "mock", as written by the harness
   */
  source: "measured" | "mock";
  /**
   * a silicon key from the catalog, in quotes
   */
  silicon: string;
  /**
   * "captured", "self_reported" or "mock"
   */
  silicon_provenance?: "captured" | "self_reported" | "mock";
  /**
   * a whole number of query heads; 0 without attention
   */
  query_heads: number;
  /**
   * a whole number of KV heads; 0 without attention
   */
  kv_heads: number;
  /**
   * a whole FFN width; 0 without a dense FFN
   */
  ffn: number;
  /**
   * what else describes the attention part, in letters, digits and simple punctuation
   */
  attention_variant?: string;
  /**
   * what else describes the FFN part, in letters, digits and simple punctuation
   */
  ffn_variant?: string;
  /**
   * how often the model repeats the block; in a derived record 1, or 0 for the overhead
   */
  layers: number;
  /**
   * base blocks in the model besides those
   */
  scaffold?: number;
  /**
   * a whole number of sequences
   */
  batch: number;
  /**
   * a whole number of prompt tokens
   */
  prompt: number;
  /**
   * a whole number of generated tokens; 1 for a raw prefill
   */
  output: number;
  /**
   * "prefill", "decode" or "total"
   */
  phase: "prefill" | "decode" | "total";
  /**
   * a finite number of milliseconds for one repetition
   */
  ms: number;
  /**
   * true or false: whether ms is another tool's derived cost rather than a raw timing
   */
  derived?: boolean;
}

/**
 * a column's name, or an object with "column" or "value"
 */
export type ColumnField =
  | string
  | {
      /**
       * a column's name, a dotted path in JSON, or $file for the file's path; or a list of them, of which the first that is filled counts
       *
       * @maxItems 10
       */
      column?: string | string[];
      /**
       * a text: only what follows it counts
       */
      after?: string;
      /**
       * a text: only what precedes it counts
       */
      before?: string;
      /**
       * a text, a number, true or false
       */
      value?: string | number | boolean;
      /**
       * an object that gives the value for each text of the column; rows with another are skipped
       */
      map?: {
        /**
         * a text, a number, true or false
         */
        [k: string]: string | number | boolean;
      };
      /**
       * a column to divide by
       */
      per?: string;
      /**
       * s, ms, us, ns, tokens/s (of one request) or "total tokens/s" (of the whole batch)
       */
      unit?: "s" | "ms" | "us" | "ns" | "tokens/s" | "total tokens/s";
      /**
       * a list of columns and numbers to multiply by
       *
       * @maxItems 10
       *
       * Items: a column or a number
       */
      times?: (string | number)[];
    };

/**
 * How the rows of a CSV, Markdown or JSON table become serving records.
 */
export interface ColumnMapping {
  /**
   * the dotted path of the list of rows in a JSON document
   */
  rows?: string;
  /**
   * "." or ","
   */
  decimal?: "." | ",";
  /**
   * a list of tests that a row must pass
   *
   * @maxItems 100
   */
  where?: ColumnTest[];
  /**
   * where each fact is
   */
  fields: {
    batch?: ColumnField;
    prompt: ColumnField;
    output: ColumnField;
    ttft: ColumnField;
    tpot?: ColumnField;
    latency?: ColumnField;
    requests?: ColumnField;
    duration?: ColumnField;
    failed?: ColumnField;
    load: ColumnField;
    statistic?: ColumnField;
    clock?: ColumnField;
    silicon?: ColumnField;
    devices?: ColumnField;
    model?: ColumnField;
    weights?: ColumnField;
    kv_cache?: ColumnField;
    server?: ColumnField;
    version?: ColumnField;
    backend?: ColumnField;
    driver?: ColumnField;
    speculative?: ColumnField;
    prefix_caching?: ColumnField;
    decode_depth?: ColumnField;
    harness?: ColumnField;
    date?: ColumnField;
    rate?: ColumnField;
    median_ttft?: ColumnField;
    cached_tokens?: ColumnField;
    length_spread?: ColumnField;
    offload?: ColumnField;
    power_limit?: ColumnField;
    clock_limit?: ColumnField;
    n_cpu_moe?: ColumnField;
    cpu_layers?: ColumnField;
    ram_bandwidth?: ColumnField;
    speculative_tokens?: ColumnField;
    acceptance_length?: ColumnField;
    cpu?: ColumnField;
    variant?: ColumnField;
  };
  /**
   * an object that gives a field for each launch flag, such as {"--tp": "tp_size"}
   */
  settings?: {
    [k: string]: ColumnField;
  };
  /**
   * a list of lengths: each row is read once for each, with it in place of $length in the names of columns
   *
   * @minItems 1
   * @maxItems 50
   *
   * Items: a whole number, 1 or more
   */
  lengths?: number[];
  /**
   * a second table, such as {"on": "Length", "to": "Depth"}, whose columns are read as $joined.NAME
   */
  join?: {
    /**
     * a column of the first table
     */
    on: string;
    /**
     * the column of the second table that holds the same text
     */
    to: string;
  };
}
/**
 * a column and what it must hold
 */
export interface ColumnTest {
  /**
   * a column's name, a dotted path in JSON, or $file for the file's path; or a list of them, of which the first that is filled counts
   *
   * @maxItems 10
   */
  column: string | string[];
  /**
   * a text: only what follows it counts
   */
  after?: string;
  /**
   * a text: only what precedes it counts
   */
  before?: string;
  /**
   * a text, a number, true or false, or a list of them
   */
  is?: string | number | boolean | (string | number | boolean)[];
  /**
   * a text, a number, true or false, or a list of them
   */
  is_not?: string | number | boolean | (string | number | boolean)[];
  /**
   * a text, a number, true or false, or a list of them
   */
  contains?: string | number | boolean | (string | number | boolean)[];
  /**
   * a text, a number, true or false, or a list of them
   */
  lacks?: string | number | boolean | (string | number | boolean)[];
  /**
   * a number
   */
  at_least?: number;
  /**
   * a number
   */
  at_most?: number;
  /**
   * another column
   */
  same_as?: string;
  /**
   * why rows that fail are left out
   */
  why?: string;
}

/**
 * A catalog entry for a model. Parameter counts are computed from the shape, or else taken from the published ones. With neither, bounds are reported as not checked.
 */
export interface Model {
  /**
   * the place of this file's schema, for editors
   */
  $schema?: string;
  /**
   * a catalog key: lower-case letters, digits, dots and hyphens
   */
  key: string;
  /**
   * the model's name
   */
  name: string;
  /**
   * a list of what people call it
   *
   * @maxItems 50
   *
   * Items: a name, such as "DGX Spark"
   */
  aliases?: string[];
  /**
   * a list of Hugging Face ids that share this shape
   *
   * Items: a Hugging Face id
   */
  hf_ids?: string[];
  /**
   * a Hugging Face repository with its usual GGUF quantisations, for launch commands
   */
  gguf_repository?: string;
  /**
   * a list of Ollama tags that do not spell out the model, such as llama3.2:latest
   *
   * Items: an Ollama tag
   */
  ollama_tags?: string[];
  /**
   * f32, f16, bf16, fp8, fp4, int2 to int8 or a GGUF quant name such as Q4_K_M
   */
  ships?: string;
  /**
   * a whole number: its longest context, prompt and output together
   */
  context_tokens?: number;
  /**
   * the parameter counts that the makers or the model's files give
   */
  published?: {
    /**
     * a whole number: all parameters
     */
    total: number;
    /**
     * a whole number: those that one token uses; the total if left out
     */
    active?: number;
    /**
     * a whole number: those that a prompt token must pass through, where a server may skip the layers that share another's KV cache
     */
    prefill?: number;
  };
  shape?: ModelShape;
  /**
   * a list of what no source confirms; a bound that depends on it only warns
   *
   * Items: "total" or "shape"
   */
  unconfirmed?: ("total" | "shape")[];
  /**
   * text of at most 4,000 characters
   */
  notes?: string;
  /**
   * a list of at least one source where the specifications can be checked
   *
   * @minItems 1
   *
   * Items: where the specifications can be checked
   */
  sources: string[];
}
/**
 * the architecture
 */
export interface ModelShape {
  /**
   * a whole number: decoder layers
   */
  layers: number;
  /**
   * a whole number: hidden size
   */
  hidden: number;
  /**
   * a whole number: width of the gated FFN in dense layers
   */
  ffn?: number;
  /**
   * a whole number: query heads
   */
  query_heads: number;
  /**
   * a whole number: KV heads
   */
  kv_heads: number;
  /**
   * a whole number: head dimension
   */
  head_dim: number;
  /**
   * a whole number: vocabulary size
   */
  vocab: number;
  /**
   * true or false: whether the output head shares the input embedding
   */
  tied: boolean;
  /**
   * true or false: whether q, k and v have biases
   */
  qkv_bias?: boolean;
  /**
   * true or false: whether the attention output has a bias
   */
  output_bias?: boolean;
  /**
   * true or false: whether q and k have a norm per head dimension
   */
  qk_norm?: boolean;
  /**
   * true or false: whether each head has an attention sink
   */
  sinks?: boolean;
  /**
   * true or false: whether a gate as wide as the query scales the attention output
   */
  attention_gate?: boolean;
  /**
   * true or false: whether an FFN has two matrices instead of three
   */
  ungated_ffn?: boolean;
  /**
   * a whole number: layers that hold only an FFN, where the others hold none
   */
  ffn_layers?: number;
  /**
   * a whole number: the most tokens that sparse attention reads for one token
   */
  sparse_tokens?: number;
  /**
   * the heads of the layers without a window, where they differ
   */
  full_attention?: {
    /**
     * a whole number: KV heads
     */
    kv_heads: number;
    /**
     * a whole number: head dimension
     */
    head_dim: number;
    /**
     * true or false: whether one projection gives both key and value
     */
    key_is_value?: boolean;
  };
  /**
   * layers with a state of fixed size instead of a KV cache
   */
  recurrent?: {
    /**
     * "deltanet", "kda" (a DeltaNet with low-rank gates), "mamba2" or "conv" (a gated short convolution)
     */
    type: "deltanet" | "kda" | "mamba2" | "conv";
    /**
     * a whole number: such layers
     */
    layers: number;
    /**
     * a whole number: value heads
     */
    heads: number;
    /**
     * a whole number: their dimension
     */
    head_dim: number;
    /**
     * a whole number: key heads or groups
     */
    groups: number;
    /**
     * a whole number: key or state dimension
     */
    state_dim: number;
    /**
     * a whole number: width of the convolution
     */
    conv: number;
  };
  /**
   * sliding-window attention
   */
  window?: {
    /**
     * a whole number: window length
     */
    tokens: number;
    /**
     * a whole number: layers that use the window
     */
    layers: number;
    /**
     * true or false: whether a token sees only its own chunk of that length, instead of a sliding window
     */
    chunked?: boolean;
  };
  /**
   * mixture of experts
   */
  moe?: {
    /**
     * a whole number: routed experts
     */
    experts: number;
    /**
     * a whole number: experts per token
     */
    top_k: number;
    /**
     * a whole number: width of one expert
     */
    ffn: number;
    /**
     * a whole number: shared experts
     */
    shared?: number;
    /**
     * a whole number: width of a shared expert, where it differs
     */
    shared_ffn?: number;
    /**
     * a whole number: width that routed experts read and write, where it is not the hidden size
     */
    latent?: number;
    /**
     * a whole number: layers with a dense FFN instead
     */
    dense_layers?: number;
    /**
     * true or false: whether the router has a bias
     */
    router_bias?: boolean;
    /**
     * true or false: whether experts have biases
     */
    expert_bias?: boolean;
  };
  /**
   * multi-head latent attention
   */
  mla?: {
    /**
     * a whole number: query latent rank
     */
    q_rank?: number;
    /**
     * a whole number: KV latent rank
     */
    kv_rank: number;
    /**
     * a whole number: key dimensions without rotation
     */
    nope_dim: number;
    /**
     * a whole number: key dimensions with rotation
     */
    rope_dim: number;
    /**
     * a whole number: value dimensions
     */
    v_dim: number;
  };
  indexer?: AttentionIndexer;
  /**
   * a list of the attention layers by type, instead of window, full_attention, sparse_tokens and indexer
   *
   * @minItems 1
   * @maxItems 16
   */
  attention_groups?: AttentionGroupShape[];
  /**
   * a whole number: multi-token prediction layers, which only speculative decoding loads
   */
  mtp_layers?: number;
  /**
   * a whole number: layer executions per token, where some layers run several times, each time with a KV cache of its own
   */
  executed_layers?: number;
  /**
   * a whole number: layers that a prompt token passes through, where the architecture skips the others
   */
  prefill_layers?: number;
  /**
   * a whole number: parameters in tables of which a token reads only a few rows, such as per-layer or n-gram embeddings
   */
  lookup_parameters?: number;
  /**
   * a whole number: further parameters that every token uses, such as hyper-connections
   */
  other_parameters?: number;
}
/**
 * the indexer of sparse attention, which scores every cached entry
 */
export interface AttentionIndexer {
  /**
   * a whole number: query heads
   */
  heads: number;
  /**
   * a whole number: their dimension, which is also that of the one cached key
   */
  head_dim: number;
  /**
   * a whole number: tokens per cached key, where it differs from the layer's compression
   */
  compression?: number;
  /**
   * a whole number: layers that have an indexer, where the others reuse its selection
   */
  layers?: number;
}
/**
 * attention layers of one type; a dimension that is left out is the shape's
 */
export interface AttentionGroupShape {
  /**
   * a whole number: such layers
   */
  layers: number;
  /**
   * a whole number: query heads
   */
  query_heads?: number;
  /**
   * a whole number: KV heads
   */
  kv_heads?: number;
  /**
   * a whole number: head dimension of queries and keys
   */
  head_dim?: number;
  /**
   * a whole number: head dimension of values, where it differs
   */
  value_dim?: number;
  /**
   * true or false: whether one cached vector is both key and value
   */
  key_is_value?: boolean;
  /**
   * a whole number: rank of a low-rank query projection
   */
  query_rank?: number;
  /**
   * a whole number: rank of a low-rank output projection, for each output group
   */
  output_rank?: number;
  /**
   * a whole number: groups of heads in that projection
   */
  output_groups?: number;
  /**
   * a whole number: tokens in the sliding window
   */
  window?: number;
  /**
   * a whole number: tokens for each cached entry of the whole context, which is kept beside any window
   */
  compression?: number;
  /**
   * a whole number: the most cached entries that one token reads, beside any window
   */
  sparse_tokens?: number;
  indexer?: AttentionIndexer;
  /**
   * true or false: whether these layers read another layer's cache, and have no KV projection
   */
  shared_kv?: boolean;
  /**
   * a whole number: further parameters of each layer, such as compressors
   */
  other_parameters?: number;
}

/**
 * NAME.jsonl.meta.json of a phases run.
 */
export interface PhasesConditions {
  /**
   * 1, the only version of this file
   */
  format?: 1;
  /**
   * "phases"
   */
  kind: "phases";
  /**
   * an object such as {"name": "llama.cpp", "version": "b7700"}
   */
  server: {
    /**
     * a name of letters, digits, spaces, dots, plus signs and hyphens
     */
    name: string;
    /**
     * a version in quotes, such as "0.6.3", or "unknown"
     */
    version: string;
    /**
     * a list of launch flags, each in quotes
     *
     * @maxItems 400
     *
     * Items: one launch flag or value, in quotes
     */
    args?: string[];
  };
  /**
   * an object with the name of what took the timings
   */
  harness?: {
    /**
     * a name of letters, digits, spaces, dots, plus signs and hyphens
     */
    name: string;
    /**
     * a version in quotes, such as "0.6.3", or "unknown"
     */
    version?: string;
  };
  /**
   * the model's name, as free text
   */
  model: string;
  /**
   * its precision or quant, in letters, digits and simple punctuation
   */
  weights?: string;
  /**
   * the server's context length in tokens
   */
  context?: number;
  /**
   * a whole number of accelerators, 1 or more
   */
  devices?: number;
  /**
   * a version in quotes, such as "0.6.3", or "unknown"
   */
  driver?: string;
  /**
   * the CPU's name
   */
  cpu?: string;
  /**
   * "engine log", "timings", "metrics" or "client clock"
   */
  evidence: "engine log" | "timings" | "metrics" | "client clock";
  /**
   * true or false: whether the engine's timing switches were on
   */
  timing_switches?: boolean;
  /**
   * a date such as 2026-12-25, optionally with a time such as T14:30:00Z
   */
  captured_at?: string;
  /**
   * who took the measurement, usually a GitHub login (at most 100 characters)
   */
  contributor?: string;
  /**
   * a public http or https address
   */
  source_url?: string;
  /**
   * text of at most 4,000 characters
   */
  notes?: string;
  /**
   * 64 lower-case hex digits, as written by the tools
   */
  records_sha256?: string;
}

/**
 * One line of a phases run: one step of the request plan.
 */
export interface PhasesRecord {
  /**
   * "measured" or "mock", as written by the harness
   */
  source: "measured" | "mock";
  /**
   * a silicon key from the catalog, in quotes
   */
  silicon: string;
  /**
   * "captured", "self_reported" or "mock"
   */
  silicon_provenance?: "captured" | "self_reported" | "mock";
  /**
   * "read" (a fresh prompt), "decode" (a group of responses) or "turn" (of the agent conversation)
   */
  step: "read" | "decode" | "turn";
  /**
   * the step's name, in letters, digits and simple punctuation
   */
  label: string;
  /**
   * a number of prompt tokens
   */
  prompt_tokens?: number;
  /**
   * a number of prompt tokens taken from the cache
   */
  reused_tokens?: number;
  /**
   * a number of prompt tokens computed
   */
  read_tokens?: number;
  /**
   * milliseconds, 0 or more: to the first token, on the client's clock
   */
  ttft_ms?: number;
  /**
   * milliseconds, 0 or more: the whole request, on the client's clock
   */
  request_ms?: number;
  /**
   * prompt tokens per second
   */
  prompt_tps?: number;
  /**
   * generated tokens per second
   */
  decode_tps?: number;
  /**
   * a fraction from 0 to 1: expert-cache hits
   */
  hit_rate?: number;
  /**
   * a fraction from 0 to 1: this request's KV reads served from VRAM
   */
  kv_hit?: number;
  /**
   * a number of decode windows
   */
  windows?: number;
  /**
   * tokens kept per window
   */
  tokens_per_window?: number;
  /**
   * "prompt" (GPU time of a read), "window" (one decode window) or "request" (one request)
   */
  breakdown?: "prompt" | "window" | "request";
  /**
   * milliseconds, 0 or more: what the parts add up to
   */
  total_ms?: number;
  /**
   * an object of milliseconds per part
   */
  parts?: {
    /**
     * milliseconds, 0 or more: experts over PCIe
     */
    "experts over PCIe"?: number;
    /**
     * milliseconds, 0 or more: dequant
     */
    dequant?: number;
    /**
     * milliseconds, 0 or more: expert GEMM
     */
    "expert GEMM"?: number;
    /**
     * milliseconds, 0 or more: attention
     */
    attention?: number;
    /**
     * milliseconds, 0 or more: GDN
     */
    GDN?: number;
    /**
     * milliseconds, 0 or more: GPU
     */
    GPU?: number;
    /**
     * milliseconds, 0 or more: CPU experts
     */
    "CPU experts"?: number;
    /**
     * milliseconds, 0 or more: draft
     */
    draft?: number;
    /**
     * milliseconds, 0 or more: adapt wait
     */
    "adapt wait"?: number;
    /**
     * milliseconds, 0 or more: queue
     */
    queue?: number;
    /**
     * milliseconds, 0 or more: prefill
     */
    prefill?: number;
    /**
     * milliseconds, 0 or more: decode
     */
    decode?: number;
    /**
     * milliseconds, 0 or more: other
     */
    other?: number;
  };
}

/**
 * Withdraws one run, or every run of one harness version, from all tables. Exactly one of run and harness is given.
 */
export interface Retraction {
  /**
   * the place of this file's schema, for editors
   */
  $schema?: string;
  /**
   * a run id: 12 lower-case hex digits
   */
  run?: string;
  /**
   * where the run was when it was retracted
   */
  file?: string;
  /**
   * hashes of a harvested run's timings, by which it is known under any id
   *
   * @maxItems 1000
   *
   * Items: 10 lower-case hex digits
   */
  timings?: string[];
  /**
   * the name and version of a harness
   */
  harness?: {
    /**
     * a name of letters, digits, spaces, dots, plus signs and hyphens
     */
    name: string;
    /**
     * a version in quotes, such as "0.6.3", or "unknown"
     */
    version: string;
  };
  /**
   * the reason, in at most 2,000 characters
   */
  reason: string;
  /**
   * the id of the run that corrects it: 12 lower-case hex digits
   */
  replaced_by?: string;
  /**
   * a date such as 2026-12-25, optionally with a time such as T14:30:00Z
   */
  date?: string;
}

/**
 * a list of records, counted from 1
 *
 * @maxItems 100000
 *
 * Items: a record's number
 */
export type RecordNumbers = number[];

/**
 * NAME.jsonl.meta.json of a serving run: the conditions under which it was measured.
 */
export interface ServingConditions {
  /**
   * 1, the only version of this file
   */
  format?: 1;
  /**
   * "serving"
   */
  kind?: "serving";
  /**
   * an object such as {"name": "vllm", "version": "0.6.3"}
   */
  server: {
    /**
     * a name of letters, digits, spaces, dots, plus signs and hyphens
     */
    name: string;
    /**
     * a version in quotes, such as "0.6.3", or "unknown"
     */
    version: string;
    /**
     * a compute backend in lower case, such as cuda, rocm, vulkan, metal or cpu
     */
    backend?: string;
    /**
     * a list of launch flags, each in quotes
     *
     * @maxItems 400
     *
     * Items: one launch flag or value, in quotes
     */
    args?: string[];
  };
  /**
   * f32, f16, bf16, fp8, fp4, int2 to int8 or a GGUF quant name such as Q4_K_M
   */
  weights?: string;
  /**
   * a name of letters, digits, spaces, dots, plus signs and hyphens
   */
  weights_variant?: string;
  /**
   * the public name of the weights: a Hugging Face id, a GGUF file's name or an Ollama tag
   */
  checkpoint?: string;
  /**
   * f32, f16, bf16, fp8, fp4, int2 to int8 or a GGUF quant name such as Q4_K_M
   */
  kv_cache?: string;
  /**
   * a whole number of accelerators, 1 or more
   */
  devices?: number;
  /**
   * the name of the CPU, where it ran the model or a part of it
   */
  cpu?: string;
  /**
   * a version in quotes, such as "0.6.3", or "unknown"
   */
  driver?: string;
  /**
   * true or false: whether weights are partly in host memory
   */
  offload?: boolean;
  /**
   * the fraction of an offloaded model that was in host memory, from 0 to 1
   */
  host_share?: number;
  /**
   * the number of layers whose experts were in host memory
   */
  n_cpu_moe?: number;
  /**
   * the number of whole layers in host memory
   */
  cpu_layers?: number;
  /**
   * the peak bandwidth of the host's memory in GB/s
   */
  ram_bandwidth_gbs?: number;
  /**
   * the limit in watts that was set on each device
   */
  power_limit_w?: number;
  /**
   * the limit in MHz that was set on each device's clock
   */
  clock_limit_mhz?: number;
  /**
   * true or false: whether speculative decoding was on
   */
  speculative?: boolean;
  /**
   * the tokens drafted in a step, without the bonus token
   */
  speculative_tokens?: number;
  /**
   * the mean tokens emitted in a speculative step, with the bonus token, or a list with one for each record
   *
   * @maxItems 100000
   */
  acceptance_length?: number | (number | null)[];
  /**
   * true or false: whether the server caches prompt prefixes; null when unknown
   */
  prefix_caching?: boolean | null;
  /**
   * true or false: whether the weights were random
   */
  random_weights?: boolean;
  /**
   * an object that describes what took the timings
   */
  harness?: {
    /**
     * a name of letters, digits, spaces, dots, plus signs and hyphens
     */
    name?: string;
    /**
     * a version in quotes, such as "0.6.3", or "unknown"
     */
    version?: string;
    /**
     * "burst", "closed_loop" or "open_loop"
     */
    load?: "burst" | "closed_loop" | "open_loop";
    /**
     * "tail" (the maximum), "median", "mean", or "unknown" where a source gives a typical request without saying which
     */
    ttft?: "tail" | "median" | "mean" | "unknown";
    /**
     * "client" or "engine"
     */
    clock?: "client" | "engine";
    /**
     * true or false: whether each request was given its own server slot
     */
    pinned_slots?: boolean;
    /**
     * the tokens of context that decoding started from, where that was not the prompt
     */
    decode_depth?: number;
    /**
     * the mean requests a second of an open loop, or a list with one for each record
     *
     * @maxItems 100000
     */
    request_rate?: number | (number | null)[];
    /**
     * the requests a second that an open loop completed, or a list with one for each record
     *
     * @maxItems 100000
     */
    achieved_rate?: number | (number | null)[];
    /**
     * "even" or "bursty", where an open loop's requests did not arrive at random
     */
    arrivals?: "even" | "bursty";
    /**
     * the tokens of each prompt that were already in the KV cache
     */
    cached_tokens?: number;
    /**
     * the requests that were sent, over the batch, or a list with one for each record
     *
     * @maxItems 100000
     */
    waves?: number | (number | null)[];
    /**
     * how far lengths vary either way, as a fraction of their mean, or a list with one for each record
     *
     * @maxItems 100000
     */
    length_spread?: number | (number | null)[];
  };
  /**
   * for each doubt about the timings, the records that it applies to
   */
  doubts?: {
    "cold-start"?: RecordNumbers;
    "replayed-prompts"?: RecordNumbers;
    "some-replayed-prompts"?: RecordNumbers;
    "kv-wait"?: RecordNumbers;
    queueing?: RecordNumbers;
    scattered?: RecordNumbers;
    "short-replies"?: RecordNumbers;
    "maybe-offloaded"?: RecordNumbers;
    "card-prefill"?: RecordNumbers;
    "uneven-decode"?: RecordNumbers;
    "decode-only"?: RecordNumbers;
  };
  /**
   * a date such as 2026-12-25, optionally with a time such as T14:30:00Z
   */
  captured_at?: string;
  /**
   * who took the measurement, usually a GitHub login (at most 100 characters)
   */
  contributor?: string;
  /**
   * a public http or https address
   */
  source_url?: string;
  /**
   * the ids of stored runs that this one was taken for a copy of, though it was measured by itself
   *
   * @maxItems 20
   *
   * Items: a run id: 12 lower-case hex digits
   */
  independent_of?: string[];
  /**
   * text of at most 4,000 characters
   */
  notes?: string;
  origin?: Origin;
  /**
   * 64 lower-case hex digits, as written by the tools
   */
  records_sha256?: string;
}
/**
 * where `harvest` took the run from
 */
export interface Origin {
  /**
   * a repository's public https address, such as https://github.com/OWNER/NAME
   */
  repository: string;
  /**
   * a full commit: 40 lower-case hex digits
   */
  commit: string;
  /**
   * a path inside the repository
   */
  path: string;
  /**
   * a licence that allows the data to be passed on: MIT, ISC, Apache-2.0, BSD-2-Clause, BSD-3-Clause, CC-BY-4.0, CC0-1.0, CDLA-Permissive-2.0, Unlicense
   */
  licence:
    | "MIT"
    | "ISC"
    | "Apache-2.0"
    | "BSD-2-Clause"
    | "BSD-3-Clause"
    | "CC-BY-4.0"
    | "CC0-1.0"
    | "CDLA-Permissive-2.0"
    | "Unlicense";
  /**
   * the name of each record's file, where the path is their directory
   *
   * Items: a path inside the repository
   */
  files?: string[];
  /**
   * the line of each record in its file
   *
   * Items: a line number
   */
  lines?: number[];
}

/**
 * One line of a serving run: the timings of one batch. The trace format of berth.
 */
export interface ServingRecord {
  /**
   * 2, 3, 4 or 5
   */
  schema?: 2 | 3 | 4 | 5;
  /**
   * "measured" or "mock", as written by the harness
   */
  source: "measured" | "mock";
  /**
   * a silicon key from the catalog, in quotes
   */
  silicon: string;
  /**
   * a model key from the catalog, in quotes
   */
  model_name: string;
  /**
   * a whole number of concurrent requests, 1 or more
   */
  batch: number;
  /**
   * a number of prompt tokens per request, 1 or more
   */
  avg_prompt_tokens: number;
  /**
   * a number of generated tokens per request, 1 or more
   */
  avg_output_tokens: number;
  /**
   * a finite number of milliseconds above 0, from sending a request to its first token
   */
  measured_ttft_ms: number;
  /**
   * a finite number of milliseconds above 0: (last token - first token) / (output tokens - 1)
   */
  measured_tpot_ms: number;
  /**
   * a number: the record's position in the run
   */
  t?: number;
  /**
   * a number of bytes per weight, from 0.125 (one bit) to 4
   */
  w_bytes?: number;
  /**
   * a number of bytes per KV value, from 0.125 (one bit) to 4
   */
  kv_bytes?: number;
  /**
   * "captured", "self_reported" or "mock"
   */
  silicon_provenance?: "captured" | "self_reported" | "mock";
  /**
   * a number of watts, or null
   */
  power_w?: number | null;
  /**
   * how power was read, in at most 64 characters, or null
   */
  power_provenance?: string | null;
}

/**
 * A catalog entry for an accelerator or CPU. A bound whose specification is left out is reported as not checked.
 */
export interface Silicon {
  /**
   * the place of this file's schema, for editors
   */
  $schema?: string;
  /**
   * a catalog key: lower-case letters, digits, dots and hyphens
   */
  key: string;
  /**
   * the product's name
   */
  name: string;
  /**
   * "accelerator" or "cpu"
   */
  type: "accelerator" | "cpu";
  /**
   * who makes it, such as "nvidia", "amd", "apple" or "intel"
   */
  maker?: string;
  /**
   * "datacentre", "workstation", "consumer" or "integrated"
   */
  product_line?: "datacentre" | "workstation" | "consumer" | "integrated";
  /**
   * the processor that it shares with other cards, at the same peak, such as "gh100" for the H100 SXM, H200 SXM and GH200. Such cards share their measured corrections
   */
  chip?: string;
  /**
   * how several talk to each other: "nvlink", "infinity_fabric", another maker's "fabric", "pcie", or "none" where a machine holds only one
   */
  link?: "nvlink" | "infinity_fabric" | "fabric" | "pcie" | "none";
  /**
   * Gbit/s of a built-in network port over which two such machines can share a model
   */
  network_gbits?: number;
  /**
   * true or false: whether it computes in bf16; true if left out
   */
  bf16?: boolean;
  /**
   * a list of what people call it
   *
   * @maxItems 50
   *
   * Items: a name, such as "DGX Spark"
   */
  aliases?: string[];
  /**
   * the highest peak per number format
   */
  tflops?: {
    /**
     * dense TFLOP/s (TOP/s for int8) of one device, without sparsity
     */
    f16?: number;
    /**
     * dense TFLOP/s (TOP/s for int8) of one device, without sparsity
     */
    fp8?: number;
    /**
     * dense TFLOP/s (TOP/s for int8) of one device, without sparsity
     */
    int8?: number;
    /**
     * dense TFLOP/s (TOP/s for int8) of one device, without sparsity
     */
    fp4?: number;
  };
  /**
   * the lower peaks of GeForce cards with fp32 accumulation
   */
  tflops_fp32_accumulate?: {
    /**
     * dense TFLOP/s (TOP/s for int8) of one device, without sparsity
     */
    f16?: number;
    /**
     * dense TFLOP/s (TOP/s for int8) of one device, without sparsity
     */
    fp8?: number;
  };
  /**
   * the marketed memory of one device in GB
   */
  memory_gb?: number;
  /**
   * a list of the memory sizes sold, of which memory_gb is the largest
   *
   * Items: a size in GB
   */
  memory_sizes_gb?: number[];
  /**
   * true or false: whether the CPU and the accelerator share the memory
   */
  unified_memory?: boolean;
  /**
   * the memory bandwidth of one device in decimal GB/s
   */
  bandwidth_gbs?: number;
  /**
   * a list of the names that drivers report
   *
   * Items: a whole name as a driver reports it
   */
  reported_names?: string[];
  /**
   * a list of the specifications that no source confirms; a bound that depends on one only warns
   *
   * Items: one of tflops.f16, tflops.fp8, tflops.int8, tflops.fp4, memory_gb, bandwidth_gbs, reported_names
   */
  unconfirmed?: (
    "tflops.f16" | "tflops.fp8" | "tflops.int8" | "tflops.fp4" | "memory_gb" | "bandwidth_gbs" | "reported_names"
  )[];
  /**
   * text of at most 4,000 characters
   */
  notes?: string;
  /**
   * a list of at least one source where the specifications can be checked
   *
   * @minItems 1
   *
   * Items: where the specifications can be checked
   */
  sources: string[];
  /**
   * the keys of the chips that this entry stands for, where a source does not say which; its specifications are the highest of theirs
   *
   * @minItems 2
   * @maxItems 20
   *
   * Items: a catalog key: lower-case letters, digits, dots and hyphens
   */
  variants?: string[];
}

/**
 * data/sources/NAME.json: a public repository of results at one commit, and how to read it.
 */
export interface SourcePin {
  /**
   * the place of this file's schema, for editors
   */
  $schema?: string;
  /**
   * a repository's public https address, such as https://github.com/OWNER/NAME
   */
  repository: string;
  /**
   * a full commit: 40 lower-case hex digits
   */
  commit: string;
  /**
   * a licence that allows the data to be passed on: MIT, ISC, Apache-2.0, BSD-2-Clause, BSD-3-Clause, CC-BY-4.0, CC0-1.0, CDLA-Permissive-2.0, Unlicense
   */
  licence:
    | "MIT"
    | "ISC"
    | "Apache-2.0"
    | "BSD-2-Clause"
    | "BSD-3-Clause"
    | "CC-BY-4.0"
    | "CC0-1.0"
    | "CDLA-Permissive-2.0"
    | "Unlicense";
  /**
   * a path inside the repository
   */
  licence_file?: string;
  /**
   * who made the measurements
   */
  credit: string;
  /**
   * text of at most 4,000 characters
   */
  notes?: string;
  /**
   * true if the source is kept out of every fit, as a test of predictions
   */
  held_out?: boolean;
  facts?: SourceFacts;
  /**
   * a list of groups of files that are read the same way
   *
   * @minItems 1
   * @maxItems 500
   */
  groups: SourceGroup[];
}
/**
 * the facts that the files leave out
 */
export interface SourceFacts {
  silicon?: SourceFact;
  devices?: SourceFact;
  model?: SourceFact;
  weights?: SourceFact;
  kv_cache?: SourceFact;
  server?: SourceFact;
  version?: SourceFact;
  backend?: SourceFact;
  args?: SourceFact;
  driver?: SourceFact;
  speculative?: SourceFact;
  prefix_caching?: SourceFact;
  load?: SourceFact;
  date?: SourceFact;
  offload?: SourceFact;
  power_limit?: SourceFact;
  clock_limit?: SourceFact;
  random_weights?: SourceFact;
  n_cpu_moe?: SourceFact;
  cpu_layers?: SourceFact;
  ram_bandwidth?: SourceFact;
  speculative_tokens?: SourceFact;
  acceptance_length?: SourceFact;
  length_spread?: SourceFact;
  cpu?: SourceFact;
  weight_bytes?: SourceFact;
  doubt?: SourceFact;
}
/**
 * a fact with the file that states it, such as {"value": "vllm", "stated_in": "README.md"}
 */
export interface SourceFact {
  /**
   * a path inside the repository
   */
  stated_in: string;
  /**
   * a text, a number, true or false
   */
  value?: string | number | boolean;
  /**
   * a dotted path in that file's JSON, or $file for the result's path
   *
   * @maxItems 10
   */
  column?: string | string[];
  /**
   * a text: only what follows it counts
   */
  after?: string;
  /**
   * a text: only what precedes it counts
   */
  before?: string;
  /**
   * an object that gives the value for each text of the column; rows with another are skipped
   */
  map?: {
    /**
     * a text, a number, true or false
     */
    [k: string]: string | number | boolean;
  };
}
/**
 * files that are read the same way
 */
export interface SourceGroup {
  /**
   * a list of paths or globs
   *
   * @minItems 1
   * @maxItems 200
   *
   * Items: a path inside the repository
   */
  files: string[];
  /**
   * a list of paths or globs to leave out
   *
   * @minItems 1
   * @maxItems 200
   *
   * Items: a path inside the repository
   */
  except?: string[];
  /**
   * the dotted path under which each JSON value holds a tool's results: an object, a list, or JSON text
   */
  take?: string;
  /**
   * a list of tests that a file must pass; with "take", each of its lines
   *
   * @maxItems 100
   */
  where?: ColumnTest[];
  columns?: ColumnMapping;
  facts?: SourceFacts;
  /**
   * a list of the parts of the file to read, each with facts of its own
   *
   * @minItems 1
   * @maxItems 500
   *
   * Items: a part of a file
   */
  sections?: {
    /**
     * its first line
     */
    from: number;
    /**
     * its last line
     */
    to: number;
    facts?: SourceFacts;
  }[];
}

/**
 * The result of `measure` on the traffic of a plan. It is kept only in a private directory, where it corrects predictions.
 */
export interface Trial {
  format: 1;
  silicon: string;
  model: string;
  weights: string;
  devices: number;
  server: string;
  server_version: string;
  /**
   * the flags that give its limits and its split
   */
  server_args?: string[];
  kv_cache?: string;
  speculative_tokens?: number;
  acceptance_length?: number;
  n_cpu_moe?: number;
  cpu_layers?: number;
  ram_bandwidth_gbs?: number;
  load: "burst" | "closed_loop" | "open_loop";
  batch: number;
  rate?: number;
  prompt: number;
  output: number;
  length_spread?: number;
  shared_prefix?: number;
  /**
   * the requests of a replay. Sessions are numbered, not named
   *
   * @minItems 1
   */
  requests?: {
    sent_ms: number;
    prompt_tokens: number;
    output_tokens: number;
    session?: string;
    prefix_tokens?: number;
  }[];
  ttft_ms: number;
  tpot_ms: number;
}
