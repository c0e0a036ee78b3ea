// Package label holds what stages say about an event, as names and values.
package label

import (
	"iter"
	"unique"
)

// Cgroup names the label that has the path of a sample's cgroup.
const Cgroup = "cgroup"

// CPUType names the label that has the kind of core that took a sample, on a hybrid CPU.
const CPUType = "cputype"

// Time names the label that has the start of a sample's slice of time, in seconds.
const Time = "time"

// Trace names the label that has a tracepoint's data, as its format prints it.
const Trace = "trace"

// These name the labels of a wait: why its thread was not running, and what woke it.
const (
	State = "state"
	Waker = "waker"
)

// Set is some labels. It is one word, never changes, and equals another that was given
// the same labels in the same order. The zero value is empty.
type Set struct{ last unique.Handle[link] }

type link struct {
	name, value string
	earlier     Set
}

// With returns the set with one more label, which replaces any of that name.
func (s Set) With(name, value string) Set {
	return Set{unique.Make(link{name, value, s.Without(name)})}
}

// Without returns the set without a label.
func (s Set) Without(name string) Set {
	if _, ok := s.Get(name); !ok {
		return s
	}
	last := s.last.Value()
	if last.name == name {
		return last.earlier
	}
	return Set{unique.Make(link{last.name, last.value, last.earlier.Without(name)})}
}

// Get returns the value of a label.
func (s Set) Get(name string) (value string, ok bool) {
	for s != (Set{}) {
		last := s.last.Value()
		if last.name == name {
			return last.value, true
		}
		s = last.earlier
	}
	return "", false
}

// All yields the names and values, in the order that they were added.
func (s Set) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) { s.each(yield) }
}

func (s Set) each(yield func(name, value string) bool) bool {
	if s == (Set{}) {
		return true
	}
	last := s.last.Value()
	return last.earlier.each(yield) && yield(last.name, last.value)
}
