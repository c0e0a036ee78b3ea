// Package record holds the perf_event ABI as values: event attributes, the records
// that rings and perf.data files carry, and their ordering in time. It makes no
// system calls and builds on any system.
//
// Rings, files and every other source yield [Raw] records. A [Layout] knows which
// events wrote them, and so how to decode and encode them.
package record
