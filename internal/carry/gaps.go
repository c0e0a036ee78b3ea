package carry

import (
	"fmt"
	"maps"
	"slices"
)

const maxGaps = 1024

// gaps says, by name, why the symbols of something that was hit are not carried.
type gaps map[string]error

func (g gaps) add(name string, err error) {
	if len(g) < maxGaps {
		g[name] = err
	}
}

func (g gaps) describe(skipped uint64) (messages []string) {
	if names := slices.Sorted(maps.Keys(g)); len(names) > 0 {
		more := ""
		if len(names) > 1 {
			more = fmt.Sprintf(" (and of %d more)", len(names)-1)
		}
		messages = append(messages, fmt.Sprintf("the recording lacks symbols of %s%s: %v. Report will look for the files.", names[0], more, g[names[0]]))
	}
	if skipped > 0 {
		messages = append(messages, fmt.Sprintf("%d KiB of records came too fast to have their symbols saved. Report will look for those in the files.", skipped>>10))
	}
	return messages
}
