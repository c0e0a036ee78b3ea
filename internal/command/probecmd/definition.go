package probecmd

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"github.com/sideband-perf/sideband/internal/host/tracefs"
	"github.com/sideband-perf/sideband/internal/symbol/probe"
)

// longestName leaves room for a suffix within the kernel's limit.
const longestName = 52

// define reads [[GROUP:]EVENT=]FUNCTION[+OFFSET|%return] [ARGUMENT...], or [%]sdt_PROVIDER:NAME [ARGUMENT...].
// path is the program, or empty for the kernel.
func define(text, path, module string) (l tracefs.Lasting, err error) {
	words := strings.Fields(text)
	if len(words) == 0 {
		return l, errors.New("it is empty")
	}
	given, place, isNamed := strings.Cut(words[0], "=")
	if !isNamed {
		given, place = "", given
	}
	if strings.HasPrefix(place, "%") || strings.HasPrefix(place, "sdt_") && strings.Contains(place, ":") {
		l, err = atMarker(place, words[1:], path)
	} else {
		l, err = atFunction(place, words[1:], path, module)
	}
	if err != nil || !isNamed {
		return l, err
	}
	group, name, hasGroup := strings.Cut(given, ":")
	if !hasGroup {
		group, name = l.System, given
	}
	if group == "" || name == "" || eventName(group) != group || eventName(name) != name {
		return l, fmt.Errorf("a name is up to %d letters, digits and underscores, and starts with no digit", longestName)
	}
	l.System = group
	l.Name = name
	if l.Return {
		l.Name += "__return"
	}
	return l, nil
}

func atMarker(place string, arguments []string, path string) (l tracefs.Lasting, err error) {
	provider, name, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(place, "%"), "sdt_"), ":")
	if path == "" {
		return l, errors.New("name the program that has the USDT probe with -x: sideband keeps no cache of them")
	}
	marker, err := probe.FindMarker(path, provider, name)
	if err != nil {
		return l, err
	}
	l.Tracepoint = tracefs.Tracepoint{System: eventName("sdt_" + marker.Provider), Name: eventName(marker.Name)}
	l.Probe, err = marker.Resolve(path, arguments)
	return l, err
}

func atFunction(place string, arguments []string, path, module string) (l tracefs.Lasting, err error) {
	r := probe.Request{Arguments: arguments, Positional: true}
	r.Path = path
	place, r.Return = strings.CutSuffix(strings.ReplaceAll(place, `\`, ""), "%return")
	function, offset, hasOffset := strings.Cut(place, "+")
	if r.Offset, err = strconv.ParseUint(cmp.Or(offset, "0"), 0, 64); err != nil || hasOffset && offset == "" {
		return l, fmt.Errorf("%q is no offset", offset)
	}
	if strings.ContainsAny(strings.ReplaceAll(function, "::", ""), ":;") || strings.HasSuffix(function, "*") {
		return l, errors.New("sideband does not have perf's probes by source line or pattern. Give a function and an offset")
	}
	r.Symbol = function
	if module != "" {
		r.Symbol = module + ":" + function
	}
	l.System = "probe"
	if path != "" {
		program := filepath.Base(path)
		l.System = eventName("probe_" + program[:strings.IndexFunc(program+".", isNotInName)])
	}
	l.Name = eventName(function)
	if r.Return {
		l.Name += "__return"
	}
	l.Probe, err = r.Resolve()
	return l, err
}

func isNotInName(r rune) bool {
	return r > unicode.MaxASCII || r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
}

// eventName makes a name that the kernel takes.
func eventName(text string) string {
	name := strings.Join(strings.FieldsFunc(text, isNotInName), "_")
	if name == "" || unicode.IsDigit(rune(name[0])) {
		name = "abs_" + strings.TrimPrefix(name, "0x")
	}
	return name[:min(len(name), longestName)]
}
