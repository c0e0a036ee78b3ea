package recorder

import (
	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/symbol/bytecode"
	"github.com/sideband-perf/sideband/record"
)

// BPFAccount says what became of the machine's BPF programs.
type BPFAccount struct {
	bpf.Account
	Method   bpf.Method
	Fallback error // why programs were less sure to be captured than they can be
	Refused  error // why none could be; the other fields are then unset
}

// startCapture saves the programs that are loaded, and goes on to save later ones.
// The code tracker is listening already, so no program falls between the two.
func (r *Recorder) startCapture() {
	if r.options.NoBPF {
		return
	}
	// The watcher queues programs while a round holds the sink, and counts any that overflow.
	deliver := func(write func() error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if err := write(); err != nil && r.captureErr == nil {
			r.captureErr = err
		}
	}
	watcher, err := bpf.Watch(bpf.WatchOptions{
		Program: func(p record.BPFProgram) {
			bytecode.Describe(&p)
			deliver(func() error {
				r.followTailCalls(p)
				return r.sink.AddBPFProgram(p)
			})
		},
		BTF: func(b record.BTF) { deliver(func() error { return r.sink.AddBTF(b) }) },
		Record: func(rec record.Record) {
			// The kernel's own records come from the code tracker, in step with the rounds.
			if stamp := stampOf(rec); stamp != nil && stamp.Time == 0 && stamp.PID == -1 {
				deliver(func() error { return r.describeCode(rec) })
			}
		},
		MaxMissed: r.options.MaxMissedBPF,
	})
	if err != nil {
		r.account.BPF = &BPFAccount{Refused: err}
		if r.samplesKernel() { // Otherwise no sample can fall in a program.
			r.notice("%v. Recording without them.", err)
		}
		return
	}
	r.watcher = watcher
}

func (r *Recorder) describeCode(rec record.Record) error {
	if r.code != nil {
		r.code.described(rec)
	}
	*stampOf(rec) = record.Stamp{}
	return r.write(rec)
}

func (r *Recorder) finishCapture() error {
	if r.watcher == nil {
		return nil
	}
	err := r.watcher.Close()
	r.account.BPF = r.captureAccount()
	return err
}

func (r *Recorder) captureAccount() *BPFAccount {
	return &BPFAccount{Account: r.watcher.Account(), Method: r.watcher.Method(), Fallback: r.watcher.Fallback()}
}

// MissedSoFar returns how many BPF programs could not be captured. Once the recorder
// has started, any goroutine may call it.
func (r *Recorder) MissedSoFar() int {
	if r.watcher == nil {
		return 0
	}
	account := r.watcher.Account()
	return account.Loaded - account.Captured
}
