// Package spelling finds the name that a mistyped word was meant to be.
package spelling

import "strings"

// Nearest returns the name that word is most likely a slip for, or "".
func Nearest(word string, names []string) string {
	word = strings.ToLower(word)
	best := ""
	limit := min(len(word)/3, 6)
	for _, name := range names {
		if max(len(name)-len(word), len(word)-len(name)) > limit {
			continue
		}
		if d := distance(word, strings.ToLower(name)); d <= limit {
			best = name
			limit = d - 1
		}
	}
	if best != "" || len(word) < 3 {
		return best
	}
	for _, name := range names { // perhaps it was cut short
		if strings.HasPrefix(strings.ToLower(name), word) {
			return name
		}
	}
	return ""
}

// distance counts the insertions, deletions, changes and swaps that turn a into b.
func distance(a, b string) int {
	older := make([]int, len(b)+1)
	old := make([]int, len(b)+1)
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := old[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
