package pmu

import (
	"strings"

	"github.com/sideband-perf/sideband/record"
)

const (
	modifierLetters = "ukhIGHpPSDeWb"
	maxPrecise      = 3
	excludeLevels   = record.FlagExcludeUser | record.FlagExcludeKernel | record.FlagExcludeHypervisor
	excludeSides    = record.FlagExcludeHost | record.FlagExcludeGuest
)

// modifier returns the modifier that a letter stands for, or 0. Case matters only
// where both forms have a meaning: h and H, p and P.
func modifier(letter rune) rune {
	for _, candidate := range [...]rune{letter, letter ^ ('a' - 'A')} {
		if strings.ContainsRune(modifierLetters, candidate) {
			return candidate
		}
	}
	return 0
}

// modify applies an event's or a group's modifiers.
func modify(events []event, letters token) error {
	var seen []rune
	for i, letter := range letters.text {
		at := token{offset: letters.offset + i}
		m := modifier(letter)
		switch {
		case m == 0:
			return at.errorf("unknown modifier %q\n"+
				"The modifiers are u, k and h (user, kernel, hypervisor), I, G, H, p, P, S, D, e, W and b.", letter)
		case m != 'p' && strings.ContainsRune(string(seen), m):
			return at.errorf("modifier %q is given twice", letter)
		case m == 'p' && strings.Count(string(seen), "p") == maxPrecise:
			return at.errorf("the highest precision is ppp")
		}
		seen = append(seen, m)
	}
	for i := range events {
		e := &events[i]
		for _, m := range seen {
			e.apply(m)
		}
		if e.Attr.Precise > maxPrecise {
			return letters.errorf("the highest precision is ppp, and the group's adds to that of %s", e.Name)
		}
	}
	return nil
}

func (e *event) apply(modifier rune) {
	switch modifier {
	case 'u':
		e.includeLevel(record.FlagExcludeUser)
		e.preferHost()
	case 'k':
		e.includeLevel(record.FlagExcludeKernel)
	case 'h':
		e.includeLevel(record.FlagExcludeHypervisor)
	case 'G':
		e.includeSide(record.FlagExcludeGuest)
	case 'H':
		e.includeSide(record.FlagExcludeHost)
	case 'I':
		e.Attr.Flags |= record.FlagExcludeIdle
	case 'p':
		e.Attr.Precise++
		e.preferHost()
	case 'P':
		e.MaxPrecise = true
	case 'S':
		e.Attr.SampleType |= record.SampleRead
	case 'D':
		e.setOnLeader(record.FlagPinned)
	case 'e':
		e.setOnLeader(record.FlagExclusive)
	case 'W':
		e.Weak = true
	case 'b':
		e.Shared = true
	}
}

// includeLevel counts one more privilege level. The first to be named excludes the rest.
func (e *event) includeLevel(exclude record.Flags) {
	if !e.levels {
		e.Attr.Flags |= excludeLevels
	}
	e.levels = true
	e.Attr.Flags &^= exclude
}

// includeSide is includeLevel for the host and its guests.
func (e *event) includeSide(exclude record.Flags) {
	if !e.hostGuest {
		e.Attr.Flags |= excludeSides
	}
	e.hostGuest = true
	e.Attr.Flags &^= exclude
}

func (e *event) preferHost() {
	if !e.hostGuest {
		e.Attr.Flags |= record.FlagExcludeGuest
	}
}

// setOnLeader sets a flag that the kernel refuses on the members of a group.
func (e *event) setOnLeader(flag record.Flags) {
	if !e.Member {
		e.Attr.Flags |= flag
	}
}
