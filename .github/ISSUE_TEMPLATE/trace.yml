name: Contribute a trace
description: Attach measurements without using git. A workflow checks them and answers.
title: "Trace: "
body:
  - type: markdown
    attributes:
      value: >-
        **Attachments are public as they are.** Other tools' results and berth's `.meta.json` can hold prompts, hosts and
        API keys; remove those first. Fill in only what your file does not state.
  - type: textarea
    id: trace
    attributes:
      label: Trace file
      description: Drag in a `.jsonl.gz`, a `.json`, or the `.zip` that `tracebank submit` wrote, with the trace, its `.meta.json` and its `.requests.csv`. GitHub does not take a bare `.jsonl`.
    validations:
      required: true
  - type: input
    id: silicon
    attributes:
      label: Silicon
      description: A key from `data/catalog/silicon`.
      placeholder: h100-sxm
  - type: input
    id: model
    attributes:
      label: Model
      description: A key from `data/catalog/models`.
      placeholder: llama3-8b
  - type: input
    id: server
    attributes:
      label: Server
      placeholder: vllm@0.6.3
  - type: input
    id: weights
    attributes:
      label: Weights
      placeholder: bf16
  - type: input
    id: devices
    attributes:
      label: Devices
      description: How many accelerators served the model.
      placeholder: "1"
  - type: textarea
    id: conditions
    attributes:
      label: Other conditions
      description: The contents of your `.meta.json`, or any keys from `docs/format.md`.
      render: json
  - type: checkboxes
    id: consent
    attributes:
      label: Licence
      options:
        - label: These are real, unedited measurements, and I may publish them under CC BY 4.0.
          required: true
