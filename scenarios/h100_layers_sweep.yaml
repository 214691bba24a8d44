# A language model's layers at several batch sizes, for `warpsim sweep`.
gpu: h100
problem: {m: 512, n: 4096, k: 4096}
types: {a: bf16}
sweep:
  points:
    - {name: qkv, n: 12288, k: 4096}
    - {name: out, n: 4096, k: 4096}
    - {name: up, n: 11008, k: 4096}
    - {name: down, n: 4096, k: 11008}
  m: 16:4096:x4
