package calls

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/sideband-perf/sideband/internal/replay/syscalls"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

func callsOf(t *syscalls.Thread) (calls uint64) {
	for _, sum := range t.Sums {
		calls += sum.Calls
	}
	return calls
}

// threads returns the busiest last, as in perf, where a terminal still shows it.
func threads(s syscalls.Summary) []*syscalls.Thread {
	return slices.SortedFunc(maps.Values(s), func(a, b *syscalls.Thread) int {
		return cmp.Or(cmp.Compare(callsOf(a), callsOf(b)), cmp.Compare(a.TID, b.TID))
	})
}

// rows returns the call that took the most time first.
func rows(t *syscalls.Thread) []*syscalls.Spec {
	return slices.SortedFunc(maps.Keys(t.Sums), func(a, b *syscalls.Spec) int {
		return cmp.Or(cmp.Compare(t.Sums[b].Total, t.Sums[a].Total), cmp.Compare(a.Name, b.Name))
	})
}

const summaryHeading = `
   syscall               calls  errors     total       min       avg       p50       p90       p99       max
                                          (msec)    (msec)    (msec)    (msec)    (msec)    (msec)    (msec)
   ------------------ -------- ------- --------- --------- --------- --------- --------- --------- ---------
`

// AppendSummary implements [Format].
func (*Text) AppendSummary(dst []byte, s syscalls.Summary) []byte {
	var all uint64
	for _, t := range s {
		all += callsOf(t)
	}
	dst = append(dst, "\n Summary of calls:\n\n"...)
	for _, t := range threads(s) {
		calls := callsOf(t)
		dst = fmt.Appendf(dst, " %s (%d), %d calls, %.1f%%\n", safe.Text(t.Comm), t.TID, calls, 100*float64(calls)/float64(all))
		dst = append(dst, summaryHeading...)
		for _, call := range rows(t) {
			sum := t.Sums[call]
			dst = fmt.Appendf(dst, "   %-18s %8d %7d", call.Name, sum.Calls, sum.Errors)
			for _, figure := range []uint64{
				sum.Total, sum.Min, sum.Total / max(1, sum.Calls),
				sum.Percentile(0.5), sum.Percentile(0.9), sum.Percentile(0.99), sum.Max,
			} {
				dst = fmt.Appendf(dst, " %9.4f", float64(figure)/1e6)
			}
			dst = append(dst, '\n')
		}
		dst = append(dst, '\n')
	}
	return dst
}

// AppendSummary implements [Format].
func (JSON) AppendSummary(dst []byte, s syscalls.Summary) []byte {
	for _, t := range threads(s) {
		for _, call := range rows(t) {
			sum := t.Sums[call]
			dst = strconv.AppendInt(append(dst, `{"type":"summary","tid":`...), int64(t.TID), 10)
			dst = appendString(append(dst, `,"comm":`...), t.Comm)
			dst = appendString(append(dst, `,"name":`...), call.Name)
			dst = fmt.Appendf(dst, `,"calls":%d,"errors":%d,"total_ns":%d,"min_ns":%d`, sum.Calls, sum.Errors, sum.Total, sum.Min)
			dst = fmt.Appendf(dst, `,"p50_ns":%d,"p90_ns":%d,"p99_ns":%d,"max_ns":%d}`+"\n",
				sum.Percentile(0.5), sum.Percentile(0.9), sum.Percentile(0.99), sum.Max)
		}
	}
	return dst
}
