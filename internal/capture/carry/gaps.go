package carry

import (
	"fmt"
	"maps"
	"slices"
)

const maxGaps = 1024

// gaps says why the symbols of something that was hit are not carried.
type gaps struct {
	byName  map[string]error
	stopped error // what ended all naming
}

func (g *gaps) add(name string, err error) {
	if g.byName == nil {
		g.byName = map[string]error{}
	}
	if len(g.byName) < maxGaps {
		g.byName[name] = err
	}
}

func (g *gaps) describe(skipped uint64) (messages []string) {
	if names := slices.Sorted(maps.Keys(g.byName)); len(names) > 0 {
		const lacks = "the recording lacks symbols of %s%s: %v. Report will look for the files."
		more := ""
		if len(names) == maxGaps {
			more = fmt.Sprintf(" (and of at least %d more)", len(names)-1)
		} else if len(names) > 1 {
			more = fmt.Sprintf(" (and of %d more)", len(names)-1)
		}
		messages = append(messages, fmt.Sprintf(lacks, names[0], more, g.byName[names[0]]))
	}
	if skipped > 0 {
		const tooFast = "%d KiB of records came too fast to have their symbols saved. " +
			"Report will look for those in the files."
		messages = append(messages, fmt.Sprintf(tooFast, skipped>>10))
	}
	if g.stopped != nil {
		const stopped = "the saving of symbols stopped early: %v. Report will look for the rest in the files."
		messages = append(messages, fmt.Sprintf(stopped, g.stopped))
	}
	return messages
}
