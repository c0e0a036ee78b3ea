package pmu

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/record"
)

const (
	// commonTerms are those that any event takes.
	commonTerms = "config config1 config2 config3 config4 name period freq call-graph stack-size max-stack"
	// refusedTerms are perf's others, which are refused by name rather than ignored.
	refusedTerms = "time branch_type inherit no-inherit overwrite no-overwrite nr percore metric-id " +
		"aux-output aux-action aux-sample-size driver-config cpu"

	maxStackDump = math.MaxUint16 &^ 7 // the kernel takes multiples of 8 that fit a record
)

var errUnknownTerm = errors.New("unknown term")

func isCommonTerm(name string) bool { return hasWord(commonTerms, name) }

func hasWord(words, word string) bool { return slices.Contains(strings.Fields(words), word) }

// unknownTerm explains a term that is none of known.
func unknownTerm(name token, of string, terms, aliases []string) *Error {
	if hasWord(refusedTerms, strings.ToLower(name.text)) {
		return name.errorf("perf's term %q is not supported", name.text)
	}
	terms = slices.Concat(terms, strings.Fields(commonTerms))
	return name.unknownf(slices.Concat(terms, aliases), "%w %q for %s\nIts terms are %s.",
		errUnknownTerm, name.text, of, strings.Join(terms, ", "))
}

// setTerms applies terms that any event takes.
func (e *event) setTerms(terms []term) error {
	for _, t := range terms {
		if !isCommonTerm(t.name.text) {
			return unknownTerm(t.name, "this event", nil, nil)
		}
		if !t.hasValue {
			return t.name.errorf("term %s needs a value, as in %[1]s=VALUE", t.name.text)
		}
		if err := e.setTerm(t.name.text, t.value); err != nil {
			return err
		}
	}
	return nil
}

func (e *event) setTerm(name string, value token) error {
	switch name {
	case "name":
		e.Name = value.text
		return nil
	case "call-graph":
		if e.CallGraph = strings.ToLower(value.text); !hasWord("fp dwarf unwind lbr no", e.CallGraph) {
			return value.errorf("call-graph is fp, dwarf, unwind, lbr or no, not %q", value.text)
		}
		return nil
	}
	n, err := value.number()
	if err != nil {
		return err
	}
	inRange := func(most uint64) error {
		if n == 0 || n > most {
			return value.errorf("%s must be from 1 to %d", name, most)
		}
		return nil
	}
	switch name {
	case "period":
		e.Attr.SamplePeriod = n
		e.Attr.Flags &^= record.FlagFreq
		return inRange(math.MaxInt64)
	case "freq":
		e.Attr.SamplePeriod = n
		e.Attr.Flags |= record.FlagFreq
		return inRange(math.MaxInt32)
	case "stack-size":
		e.Attr.SampleStackUser = uint32(n+7) &^ 7
		return inRange(maxStackDump)
	case "max-stack":
		e.Attr.SampleMaxStack = uint16(n)
		return inRange(math.MaxUint16)
	}
	if name == "config" && n != e.Attr.Config && e.Attr.Type == record.PMUSoftware {
		// The scale and the unit were those of the old config.
		e.Scale = 0
		e.Unit = ""
	}
	*configWord(&e.Attr, name) = n
	return nil
}
