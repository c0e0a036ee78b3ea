package probecmd

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/sideband-perf/sideband/internal/host/tracefs"
	"github.com/sideband-perf/sideband/internal/symbol/probe"
	"github.com/sideband-perf/sideband/record"
)

// longestName leaves room for a suffix within the kernel's limit.
const longestName = 52

// An addition is a probe, and how the user wrote it.
type addition struct {
	tracefs.Lasting
	place     string // set if it was found in DWARF
	arguments []string
}

// define reads [[GROUP:]EVENT=]PLACE [ARGUMENT...].
func (o *options) define(text string) (l addition, err error) {
	words := strings.Fields(text)
	if len(words) == 0 {
		return l, errors.New("it is empty")
	}
	given, place, isNamed := strings.Cut(words[0], "=")
	if !isNamed {
		given, place = "", given
	}
	if strings.HasPrefix(place, "%") || strings.HasPrefix(place, "sdt_") && strings.Contains(place, ":") {
		l.Lasting, err = atMarker(place, words[1:], o.program)
	} else {
		l, err = o.atPoint(place, words[1:])
	}
	l.arguments = words[1:]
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

func (o *options) atPoint(place string, arguments []string) (a addition, err error) {
	point, inSource, err := parsePoint(place)
	if err != nil {
		return a, err
	}
	a.System = "probe"
	if o.program != "" {
		program := filepath.Base(o.program)
		a.System = eventName("probe_" + program[:strings.IndexFunc(program+".", isNotInName)])
	}
	a.Name = eventName(point.Name)
	if point.Return {
		a.Name += "__return"
	}
	if !inSource {
		a.Probe, err = o.bySymbol(point, arguments)
		// DWARF may know an argument that BTF does not, and with the unwinder it finds those on the stack.
		if _, ofArgument := errors.AsType[*probe.ArgumentError](err); !ofArgument {
			return a, err
		}
	}
	source, sourceErr := o.openSource()
	if sourceErr != nil {
		return a, cmp.Or(err, sourceErr)
	}
	var function string
	a.place = place
	if a.Probe, function, err = source.Resolve(point, arguments); function != "" {
		a.Name = eventName(function)
	} else if point.Line != 0 {
		a.Name += fmt.Sprint("_L", point.Line)
	}
	return a, err
}

func (o *options) bySymbol(point probe.Point, arguments []string) (record.Probe, error) {
	p := record.Probe{Path: o.program, Symbol: point.Name, Offset: point.Offset, Return: point.Return}
	if o.module != "" {
		p.Symbol = o.module + ":" + p.Symbol
	}
	return probe.Request{Probe: p, Arguments: arguments, Positional: true}.Resolve()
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
