package perf

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/record"
)

func TestLostRecordsStandInOnOldKernels(t *testing.T) {
	options, _ := refusing(t, unix.EINVAL, func(a record.Attr) bool { return a.ReadFormat&record.FormatLost != 0 })
	options.NoInherit, options.RingPages = true, 1
	l := open(t, self(t), options, sampled(faults()))
	layout := must(l.Layout())
	ledger := record.NewLedger(layout)
	overflow := func() record.Loss {
		faultInto(t, l, 500)
		for raw, err := range l.Rings()[0].Records() {
			ledger.Add(must(layout.Decode(must(raw, err))))
		}
		return ledger.Complete(0, must(l.Events()[0].Loss()))
	}
	if loss := overflow(); loss.Lost.Known() {
		t.Errorf("nothing has announced the loss, yet it is %+v", loss)
	}
	if loss := overflow(); loss.Lost.Exact || loss.Lost.N < 300 {
		t.Errorf("got %+v, want a lower bound of about 400", loss)
	}
}
