package serve

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/capture"
)

// A profileKind is what a profile weighs.
type profileKind struct {
	event  string             // names the profile's values
	adjust func(*capture.Job) // if set, it turns the job of a CPU profile into this kind's
}

func kinds() map[string]profileKind {
	return map[string]profileKind{
		"cpu": {event: profileEvent},
	}
}

func setKind(_ profileFlags, value string, request *profileRequest) error {
	kind, ok := kinds()[strings.ToLower(value)]
	if !ok {
		return fmt.Errorf("kind takes %s", strings.Join(slices.Sorted(maps.Keys(kinds())), ", "))
	}
	request.kind = kind
	return nil
}
