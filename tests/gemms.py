"""Scenarios in one line."""

import warpsim


def gemm(gpu, m, n, k, *, batch=1, types=None, layouts=None, epilogue=None, **kernel):
    sections = {"types": types, "layouts": layouts, "epilogue": epilogue, "kernel": kernel}
    return {"gpu": gpu, "problem": {"m": m, "n": n, "k": k, "batch": batch}} | {k: v or {} for k, v in sections.items()}


def timed(*arguments, **keys):
    return warpsim.run(gemm(*arguments, **keys), values=None, timing="fast")


def computed(*arguments, **keys):
    return warpsim.run(gemm(*arguments, **keys), timing=None)


def built(*arguments, **keys):
    return warpsim.run(gemm(*arguments, **keys), values=None, timing=None)
