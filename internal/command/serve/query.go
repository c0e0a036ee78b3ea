package serve

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// profileRequest is what a client asks of one profile.
type profileRequest struct {
	seconds int
	kind    profileKind

	// These narrow the target of the server's flags.
	pid         int
	descendants bool
	cgroup      string // its folder
}

// A parameter checks its value against the server's flags, and enters it in the request.
type parameter func(f profileFlags, value string, request *profileRequest) error

// parameters returns all that a profile's query may hold, by name.
func parameters() map[string]parameter {
	return map[string]parameter{
		"seconds":     setSeconds,
		"kind":        setKind,
		"pid":         setPID,
		"descendants": setDescendants,
		"cgroup":      setCgroup,
	}
}

// parseQuery refuses whatever it would have to ignore, or the client would take the profile for the one it asked for.
func (f profileFlags) parseQuery(query string) (profileRequest, error) {
	request := profileRequest{seconds: min(defaultSeconds, f.maxSeconds), kind: kinds()["cpu"]}
	values, err := url.ParseQuery(query)
	if err != nil {
		return request, fmt.Errorf("cannot read the query: %w", err)
	}
	known := parameters()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		set, ok := known[name]
		if !ok {
			names := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
			return request, fmt.Errorf("unknown parameter %q: a profile takes only %s", name, names)
		}
		if len(slices.Compact(values[name])) > 1 {
			return request, fmt.Errorf("%s has more than one value", name)
		}
		if err := set(f, strings.TrimSpace(values.Get(name)), &request); err != nil {
			return request, err
		}
	}
	return request, request.checkTarget(f)
}

func setSeconds(f profileFlags, value string, request *profileRequest) error {
	if value == "" {
		return nil
	}
	seconds, err := strconv.Atoi(value)
	if err != nil || seconds < 1 || seconds > f.maxSeconds {
		return fmt.Errorf("seconds takes a whole number from 1 to %d, which is --profile-max-seconds", f.maxSeconds)
	}
	request.seconds = seconds
	return nil
}
