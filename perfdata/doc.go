// Package perfdata reads and writes perf.data, the format of Linux perf's
// recordings: files, pipes and directories, plain or compressed, in either byte
// order. It builds on any system.
//
// A [Reader] yields [record.Raw] records, which its [record.Layout] decodes and
// [record.Order] sorts by time. A [Writer] takes the bytes of the kernel's rings
// as they are.
package perfdata
