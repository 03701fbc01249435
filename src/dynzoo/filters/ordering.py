"""Sorting inside a kernel."""

from dynzoo.jit import Array, routine


@routine
def sort(values: Array, companions: Array) -> None:
    """Shell's sort, since Numba's takes seconds to compile. Any `companions` move alike."""
    gap = len(values)
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for i in range(gap, len(values)):
            j = i
            while j >= gap and values[j - gap] > values[j]:
                values[j], values[j - gap] = values[j - gap], values[j]
                if len(companions):
                    companions[j], companions[j - gap] = companions[j - gap], companions[j]
                j -= gap
