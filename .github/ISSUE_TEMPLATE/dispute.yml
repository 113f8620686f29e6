name: Dispute a run
description: Your measurements disagree with the corpus, or a run looks wrong.
title: "Dispute: "
body:
  - type: input
    id: subject
    attributes:
      label: Run or setup id
      description: From `runs.csv`, `calibration.csv` or the explorer.
    validations:
      required: true
  - type: textarea
    id: claim
    attributes:
      label: What is wrong
      description: Which cells, by how much, and how your setup differs, if at all.
    validations:
      required: true
  - type: textarea
    id: traces
    attributes:
      label: Your traces
      description: Measurements settle a dispute. Attach a `.zip` of your run and its `.meta.json`, or link the pull request that adds it. Attachments are public.
    validations:
      required: true
