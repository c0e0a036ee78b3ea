// Package bpf counts through BPF, and watches BPF programs.
//
// [OpenShared] opens a counter that many tools can use at once, perf among them, without
// making the kernel multiplex. [OpenCost] counts events only while a given program runs.
// Both give [perf.Counter] values, which read like any other. Where BPF cannot serve they
// return an [*UnavailableError], so that the caller can fall back to package perf.
//
// [Programs] and [FindProgram] look up loaded programs. [Watch] captures every program that
// is loaded, so that it can be named and annotated after it is gone.
//
// The counters need root or CAP_SYS_ADMIN. Their methods may be called from any goroutine.
package bpf
