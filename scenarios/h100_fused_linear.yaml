# A transformer's first MLP layer, with its bias and GELU in the epilogue. Try --set epilogue.activation=gelu_tanh.
gpu: h100
problem: {m: 2048, n: 3072, k: 768}
types: bf16
epilogue: {bias: per_col, activation: gelu}
