package recorder

import (
	"iter"
	"sync"

	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/record"
)

// Stream is a sink whose records another goroutine reads as they come. If that falls
// behind, the kernel drops samples, and counts them.
type Stream struct {
	*backlog

	mu       sync.Mutex
	programs []record.BPFProgram
	btf      []record.BTF
}

// NewStream returns an empty stream.
func NewStream() *Stream { return &Stream{backlog: newBacklog(nil)} }

// EndRound implements [Sink].
func (s *Stream) EndRound() error {
	s.send(record.TypeFinishedRound)
	return nil
}

// AddBPFProgram implements [Sink].
func (s *Stream) AddBPFProgram(p record.BPFProgram) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.programs = append(s.programs, p)
	return nil
}

// AddBTF implements [Sink].
func (s *Stream) AddBTF(b record.BTF) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.btf = append(s.btf, b)
	return nil
}

// Records yields the records, until the stream is closed.
func (s *Stream) Records() iter.Seq2[record.Raw, error] { return s.records(s.recycle) }

// TakeBPF returns what was added since the last call.
func (s *Stream) TakeBPF() (programs []record.BPFProgram, btf []record.BTF) {
	s.mu.Lock()
	defer s.mu.Unlock()
	programs, btf = s.programs, s.btf
	s.programs, s.btf = nil, nil
	return programs, btf
}

// Close ends the records. Call it once the recorder writes no more.
func (s *Stream) Close() { s.close() }

// Drain makes Run do a round now. Any goroutine may call it.
func (r *Recorder) Drain() error { return r.samples.Wake() }

// LossSoFar returns what [Account] will have as Losses and Announced, for a recording
// that is still running. Any goroutine may call it.
func (r *Recorder) LossSoFar() (losses []record.Loss, announced uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.samples.Events() {
		if e.Err() == nil {
			counted, _ := e.Loss() // unknown on failure
			losses = append(losses, r.counts.ledger.Complete(len(losses), counted))
		}
	}
	loss.ShareThrottling(losses, func(i int) bool { return r.events[i].Spec.Member })
	losses = r.appendWaitLoss(losses)
	return append(losses, record.Loss{Lost: r.metadataLoss()}), r.counts.ledger.Announced()
}
