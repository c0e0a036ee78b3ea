// Package perf opens, reads and samples Linux performance events: it is libperf, in Go.
//
// A [record.Spec], usually from package pmu, describes an event. [Measure] counts
// events around a function, [Start] for a command, and [Open] for any [Target]. The
// last two return a [List], which has a descriptor for each [Event] on each CPU and
// thread. A list that samples hands out its records through [Ring]s.
//
// Where the kernel refuses part of a request, the package asks for less if that
// still answers it, and says so in [List.Fallbacks].
//
// Every method may be called from any goroutine, in any order, and after Close.
package perf
