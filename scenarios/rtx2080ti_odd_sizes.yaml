# Odd sizes allow only one element to a load. The default kernel follows: see the alignment in the report.
gpu: rtx2080ti
problem: {m: 1001, n: 999, k: 515}
types: {a: f16}
