# A holds 2:4 sparse weights, so two of every four along k are zero. Compare with --set sparsity=null.
gpu: h100
problem: {m: 2048, n: 2048, k: 2048}
types: f16
sparsity: "2:4"
