// Visitors counts the distinct visitors in a made-up web log. It is slow on
// purpose: docs/guides/first-profile.md finds out why.
package main

import (
	"fmt"
	"slices"
	"strings"
)

func main() {
	log := makeLog(20_000)
	fmt.Println(countVisitors(log), "visitors")
}

func makeLog(lines int) []string {
	var log []string
	for i := range lines {
		user := i * 7919 % (lines / 5)
		log = append(log, fmt.Sprintf("user%05d GET /item/%d 200", user, i))
	}
	return log
}

func countVisitors(log []string) int {
	var seen []string
	for _, line := range log {
		user := strings.Fields(line)[0]
		if !slices.Contains(seen, user) {
			seen = append(seen, user)
		}
	}
	return len(seen)
}
