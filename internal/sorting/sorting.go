// Package sorting sorts short slices. The functions of package slices are faster, and
// add some 20 KB to the binary for each type of item other than pointers. These share their code.
package sorting

import (
	"iter"
	"slices"
	"sort"
)

// Stable is [slices.SortStableFunc].
func Stable[T any](items []T, compare func(a, b T) int) {
	sort.SliceStable(items, func(i, j int) bool { return compare(items[i], items[j]) < 0 })
}

// Collect is [slices.SortedStableFunc].
func Collect[T any](items iter.Seq[T], compare func(a, b T) int) []T {
	all := slices.Collect(items)
	Stable(all, compare)
	return all
}
