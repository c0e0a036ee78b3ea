package probe

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A kind is what can be done with a value.
type kind uint8

const (
	opaque kind = iota // it cannot be shown
	signed
	unsigned
	floating
	pointer
	array
	composite
)

// A valueType is what DWARF and BTF both say of a type.
type valueType struct {
	kind         kind
	size         int64
	counted      bool                            // a string or slice with a length, and no NUL at its end
	maybePointer bool                            // a number of a pointer's size, of which no more is known
	target       func() valueType                // of a pointer
	member       func(name string) (field, bool) // of a composite
}

// A field is a member of a composite.
type field struct {
	valueType
	offset int64
}

// A place is where a value is when the probe fires. One of its three forms is set.
type place struct {
	direct string // a fetch that gives the value, such as %di

	base   string // a fetch that gives an address, from which the value lies at offset
	offset int64
	global bool // base is the start of a fetch from a fixed address, and offset completes it

	pieces []piece
}

// A piece is some bytes of a value that is spread over several places.
type piece struct {
	place
	size int64
}

var errOptimisedOut = errors.New("the compiler has not kept it there")

// fetch returns the kernel's syntax for reading the place.
func (p place) fetch() (string, error) {
	switch {
	case p.global:
		return fmt.Sprintf("%s%#x", p.base, p.offset), nil
	case p.base != "":
		return fmt.Sprintf("%+d(%s)", p.offset, p.base), nil
	case p.direct != "":
		return p.direct, nil
	}
	return "", errOptimisedOut
}

// part returns the place of some of a value's bytes.
func (p place) part(offset, size int64) (place, error) {
	for _, piece := range p.pieces {
		if offset < piece.size && offset+size <= piece.size {
			return piece.part(offset, size)
		} else if offset < piece.size {
			break
		}
		offset -= piece.size
	}
	switch {
	case p.base != "":
		p.offset += offset
		return p, nil
	case p.direct != "" && offset == 0:
		return p, nil
	case p.direct != "":
		return place{}, errors.New("it shares a register with another member")
	}
	return place{}, errOptimisedOut
}

// A value is a parameter, or something that one leads to.
type value struct {
	valueType
	place
}

// scalar returns the fetch of a value that fits a register.
func (v value) scalar() (string, error) {
	whole, err := v.part(0, v.size)
	if err != nil {
		return "", err
	}
	return whole.fetch()
}

// follow returns the value that members lead to, in turn. It passes through pointers.
func (v value) follow(members []string) (value, error) {
	var inside int64 // the offset within v.place
	for _, name := range members {
		if v.kind == pointer {
			whole, err := v.part(inside, v.size)
			if err != nil {
				return v, err
			}
			address, err := whole.fetch()
			if err != nil {
				return v, err
			}
			v = value{v.target(), place{base: address}}
			inside = 0
		}
		if v.kind != composite {
			return v, fmt.Errorf("what comes before %s has no members, or its type is not described", name)
		}
		f, found := v.member(name)
		if !found {
			return v, fmt.Errorf("there is no member %s", name)
		}
		v.valueType = f.valueType
		inside += f.offset
	}
	var err error
	if len(members) > 0 {
		v.place, err = v.part(inside, v.size)
	}
	return v, err
}

// typed returns the fetch of a value with its type, which is the value's own if the user gave none.
func (v value) typed(as string) (string, error) {
	switch {
	case v.kind == array && isString(as) && v.base != "":
		fetch, err := v.fetch()
		return fetch + ":" + as, err
	case v.counted:
		return "", errors.New("it has a length in place of a NUL, and the kernel reads only up to a NUL. " +
			"Name its members, such as .len in Go and .length in Rust")
	case v.kind == composite:
		return "", errors.New("it is a struct. Name one of its members")
	case v.kind == floating:
		return "", errors.New("the kernel cannot fetch floating-point values")
	case v.kind == opaque || v.kind == array || v.size > 8 || v.size&(v.size-1) != 0 || v.size <= 0:
		return "", errors.New("it is no pointer or whole number of 1, 2, 4 or 8 bytes")
	case isString(as) && v.kind != pointer && !v.maybePointer:
		return "", errors.New("it is no pointer, so it cannot be a string")
	}
	fetch, err := v.scalar()
	if isString(as) {
		return "+0(" + fetch + "):" + as, err
	}
	if as == "" {
		as = map[kind]string{signed: "s", unsigned: "u", pointer: "x"}[v.kind]
	}
	if as == "s" || as == "u" || as == "x" {
		as += strconv.FormatInt(8*v.size, 10)
	}
	return fetch + ":" + as, err
}

func isString(as string) bool { return as == "string" || as == "ustring" }

// registers lists the kernel's names of a machine's general registers, in the order of DWARF's numbers.
func registers(machine elf.Machine) []string {
	if machine == elf.EM_X86_64 {
		return strings.Fields("%ax %dx %cx %bx %si %di %bp %sp %r8 %r9 %r10 %r11 %r12 %r13 %r14 %r15")
	}
	var names []string
	if machine == elf.EM_AARCH64 {
		for i := range 31 {
			names = append(names, "%x"+strconv.Itoa(i))
		}
		names = append(names, "%sp")
	}
	return names
}

// argumentRegisters lists the registers that carry whole numbers and pointers into a function.
func argumentRegisters(machine elf.Machine, isGo bool) []string {
	switch {
	case machine == elf.EM_X86_64 && isGo:
		return strings.Fields("%ax %bx %cx %di %si %r8 %r9 %r10 %r11")
	case machine == elf.EM_X86_64:
		return strings.Fields("%di %si %dx %cx %r8 %r9")
	case machine == elf.EM_AARCH64 && isGo:
		return registers(machine)[:16]
	case machine == elf.EM_AARCH64:
		return registers(machine)[:8]
	}
	return nil
}

// callerStack returns how far the caller's stack pointer lies above that at a function's entry.
func callerStack(machine elf.Machine) int64 {
	if machine == elf.EM_X86_64 {
		return 8 // the return address
	}
	return 0
}

// nthArgument returns the place, at a function's entry, of the nth argument that is a whole number or a pointer.
func nthArgument(machine elf.Machine, isGo bool, n int) (place, error) {
	regs := argumentRegisters(machine, isGo)
	switch {
	case regs == nil:
		return place{}, fmt.Errorf("the calling convention of %v is not known", machine)
	case n <= len(regs):
		return place{direct: regs[n-1]}, nil
	case isGo:
		return place{}, fmt.Errorf("only %d words are passed in registers in Go. Name the parameter", len(regs))
	}
	return place{base: "%sp", offset: callerStack(machine) + 8*int64(n-1-len(regs))}, nil
}

// A parameter is a name and a type, with no place yet.
type parameter struct {
	valueType
	name string
}

// byConvention returns the place of a parameter at a function's entry, by C's calling convention. It refuses where
// a struct or a wide number could shift the registers, since the rules for those differ among languages.
func byConvention(machine elf.Machine, parameters []parameter, index int, result valueType) (place, error) {
	refusal := errors.New("its register is not known, since a struct or a wide number is passed or returned. Use $argN")
	if result.kind == composite || result.kind == array {
		return place{}, refusal
	}
	const floatRegisters = 8
	words, floats := 0, 0
	for _, p := range parameters[:index+1] {
		switch {
		case p.size > 8 || p.kind == composite || p.kind == array || p.kind == opaque || floats > floatRegisters:
			return place{}, refusal
		case p.kind == floating:
			floats++
		default:
			words++
		}
	}
	return nthArgument(machine, false, max(1, words))
}

func unknownParameter(name string, parameters []parameter) error {
	var names []string
	for _, p := range parameters {
		names = append(names, p.name)
	}
	return fmt.Errorf("the function has no parameter %s. It has %s", name, listOrNone(names))
}

func listOrNone(names []string) string { return cmp.Or(strings.Join(names, ", "), "none") }
