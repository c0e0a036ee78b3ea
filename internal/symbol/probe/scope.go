package probe

import (
	"debug/dwarf"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
)

// A functionScope finds, in DWARF, the variables that are visible at one place of a program.
type functionScope struct {
	binary *program
	stop

	// These, and the chain of blocks, may be unset until a name is asked for.
	source    *Source
	locations *locations
	variables []variable // the innermost first
}

// A variable is a parameter, a local or a global.
type variable struct {
	name  string
	entry *dwarf.Entry
	block *block

	hasNamesake bool // another global of the unit, in another namespace, class or function
	escapes     bool
}

func (v variable) isGlobal() bool { return v.block.entry.Tag == dwarf.TagCompileUnit }

func (s *functionScope) nth(n int) (place, string, error) {
	switch {
	case !s.entry:
		return place{}, "", errNotAtEntry
	case s.isGo && strings.HasSuffix(s.function.Name, ".abi0"):
		return place{}, "", errors.New("assembly in Go takes its arguments on the stack. Use $stackN")
	}
	p, err := nthArgument(s.binary.Machine, s.isGo, n)
	return p, "", err
}

func (s *functionScope) named(name string) (value, error) {
	if err := s.describe(); err != nil {
		return value{}, fmt.Errorf("%w. Without DWARF, use $argN", err)
	}
	var locals []string
	for _, v := range s.variables {
		if v.name == name {
			return s.value(v)
		}
		if !v.isGlobal() {
			locals = append(locals, v.name)
		}
	}
	return value{}, fmt.Errorf("the function has no parameter or variable %s there. It has %s", name, listOrNone(locals))
}

// describe finds the variables, if it has not yet.
func (s *functionScope) describe() (err error) {
	if s.locations != nil {
		return nil
	}
	if s.source == nil {
		if s.source, err = readSource(s.binary); err != nil {
			return err
		}
		if s.chain, err = s.source.functionAt(s.addr); err != nil {
			return err
		}
	}
	s.locations = newLocations(s.source, s.stop)
	seen := map[string]int{} // 1 more than the index of the variable
	inCaller := false
	for i := len(s.chain) - 1; i >= 0; i-- {
		b := s.chain[i]
		if inCaller && i > 0 {
			continue
		}
		inCaller = b.entry.Tag == dwarf.TagInlinedSubroutine
		for _, e := range slices.Concat(b.variables, s.source.variablesOfOrigin(b.entry)) {
			name, _ := inherited(s.source.data, e, dwarf.AttrName).(string)
			name, escapes := strings.CutPrefix(name, "&") // Go describes only the address of one that it moves to the heap.
			if index := seen[name]; index > 0 {
				first := &s.variables[index-1]
				first.hasNamesake = first.isGlobal()
				first.escapes = first.escapes || escapes && first.block == b && !s.entry // A parameter's own place goes stale.
			} else if isIdentifier(name) {
				s.variables = append(s.variables, variable{name: name, entry: e, block: b, escapes: escapes})
				seen[name] = len(s.variables)
			}
		}
	}
	return nil
}

// variablesOfOrigin returns those of the block that an entry is a copy of. The copy leaves out the static ones,
// and may leave out those that have no place, which still hide others of their names.
func (s *Source) variablesOfOrigin(copied *dwarf.Entry) (variables []*dwarf.Entry) {
	origin := entryAt(s.data, copied.Val(dwarf.AttrAbstractOrigin))
	if origin == nil || !origin.Children {
		return nil
	}
	reader := s.data.Reader()
	reader.Seek(origin.Offset)
	_, _ = reader.Next() // It has just been read.
	for e, _ := reader.Next(); e != nil && e.Tag != 0; e, _ = reader.Next() {
		reader.SkipChildren()
		// Another unit's locations would be read with this unit's tables.
		if isVariable(e) && (e.Val(dwarf.AttrLocation) == nil || s.unitOf(e) == s.unitOf(copied)) {
			variables = append(variables, e)
		}
	}
	return variables
}

// checkName refuses a variable whose name may mean something else in the function's source.
func (s *functionScope) checkName(of variable) error {
	switch {
	case of.escapes:
		return errors.New("the Go compiler has moved it to the heap")
	case of.hasNamesake:
		return errors.New("several namespaces, classes or functions have a variable of that name")
	case !of.isGlobal():
		return nil
	}
	for _, v := range s.variables {
		if v.name != "this" {
			continue
		}
		if this := typeOf(s.source.data, v.entry); this.kind == pointer && this.target().kind == composite {
			if _, found := this.target().member(of.name); found {
				return fmt.Errorf("there is both a member and a global of that name. Write this->%s for the member", of.name)
			}
		}
	}
	return nil
}

func (s *functionScope) value(of variable) (v value, err error) {
	v.valueType = typeOf(s.source.data, of.entry)
	if v.kind == floating {
		return v, nil // Its type refuses it, with the reason.
	}
	if err := s.checkName(of); err != nil {
		return v, err
	}
	v.place, err = s.locations.find(of.entry)
	if errors.Is(err, errAfterPrologue) && s.entry && !s.isGo {
		v.place, err = s.passed(of)
	}
	if err == nil && v.global && !s.source.kernel && s.binary.mayBeCopied(uint64(v.offset)+s.addr-s.offset) {
		err = errors.New("the library exports it, so a program may use a copy of its own")
	}
	return v, err
}

// passed returns where the caller has put a parameter.
func (s *functionScope) passed(v variable) (place, error) {
	const notToBeCalled int64 = 3
	data, function := s.source.data, v.block.entry
	// A compiler's copy of a function, such as f.isra.0, has a convention of its own.
	isCopy := strings.Contains(strings.ReplaceAll(s.function.Name, "..", ""), ".")
	if isCopy || function.Tag != dwarf.TagSubprogram || inherited(data, function, dwarf.AttrCalling) == notToBeCalled {
		return place{}, errAfterPrologue
	}
	var parameters []parameter
	for _, e := range v.block.variables {
		if e.Tag != dwarf.TagFormalParameter {
			continue
		}
		parameters = append(parameters, parameter{valueType: typeOf(data, e)})
		if e == v.entry {
			return byConvention(s.binary.Machine, parameters, len(parameters)-1, typeOf(data, function))
		}
	}
	return place{}, errAfterPrologue
}

// Variable is a name that is visible at a place.
type Variable struct {
	Name, Type string
	Global     bool
	Available  bool       // a probe can fetch it there, or its members
	Ranges     [][2]int64 // where a local has a place, as offsets from the function's start
}

// Site is one place of a point.
type Site struct {
	Function  string
	Offset    uint64
	Variables []Variable
}

// Variables returns the parameters and locals at each place of a point and, if asked to, the globals of its unit.
func (s *Source) Variables(p Point, globals bool) ([]Site, error) {
	return elffile.Guarded(func() (sites []Site, err error) {
		stops, err := s.stops(p)
		for _, at := range stops {
			scope := &functionScope{binary: s.binary, stop: at, source: s}
			if err := scope.describe(); err != nil {
				return nil, err
			}
			site := Site{Function: elffile.Demangled(at.function.Name), Offset: at.addr - at.function.Start}
			for _, v := range scope.variables {
				if !p.Return && (globals || !v.isGlobal()) {
					site.Variables = append(site.Variables, scope.summary(v))
				}
			}
			sites = append(sites, site)
		}
		return sites, err
	})
}

func (s *functionScope) summary(of variable) Variable {
	v, err := s.value(of)
	if err == nil && v.kind != composite && v.kind != array {
		_, err = v.typed("")
	}
	summary := Variable{Name: of.name, Type: typeName(s.source.data, of.entry), Global: of.isGlobal(), Available: err == nil}
	if v.kind != floating && !of.escapes {
		for _, r := range s.locations.ranges(of.entry, of.block.ranges) {
			summary.Ranges = append(summary.Ranges, [2]int64{int64(r[0] - s.function.Start), int64(r[1] - s.function.Start)})
		}
	}
	return summary
}
