// Package grow enlarges the long slices that a profile is made of. Append's steps of 25%
// would copy each of them many times, and leave four times its size as garbage.
package grow

const least = 4

// Room returns s with room for more items. If that takes a copy, it has twice the length.
func Room[T any](s []T, more int) []T {
	if more <= cap(s)-len(s) {
		return s
	}
	// Unlike append, make does not clear fresh pages, so the unused end takes no memory.
	larger := make([]T, len(s), len(s)+max(more, len(s), least))
	copy(larger, s)
	return larger
}

// Append is append for one item, with Room.
func Append[T any](s []T, item T) []T { return append(Room(s, 1), item) }

// To returns s with an item at an index, by adding zero values if need be.
func To[T any](s []T, index int) []T {
	if index < len(s) {
		return s
	}
	more := index + 1 - len(s)
	return append(Room(s, more), make([]T, more)...)
}
