// Package profile gives the samples of a recording with their named stacks. The recording
// may be sideband's or perf's, or be made as it is read, of a command or of running processes.
//
//	p, err := profile.Open("perf.data", profile.Options{})
//	if err != nil {
//		return err
//	}
//	defer p.Close()
//	for sample, err := range p.Samples() {
//		if err != nil {
//			return err
//		}
//		for _, frame := range sample.Frames {
//			fmt.Println(frame.Function, frame.File, frame.Line)
//		}
//	}
//
// It is the engine behind sideband's own reports, so it agrees with them. What is not known
// is left empty, and [Profile.Warnings] and [Profile.Loss] say why.
package profile

import (
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Options say where names come from, and how much to find out. The zero value gives all that can be had.
type Options struct {
	SymFS    string // a folder that stands for the recorded machine's root
	Kallsyms string // a copy of the recorded kernel's /proc/kallsyms
	VMLinux  string // the recorded kernel's image

	MaxStack int  // keep only this many of each stack's innermost addresses; 0 for all
	NoInline bool // leave out the frames of inlined functions
	NoLines  bool // leave out files and lines; with NoInline, no debug information is read
	Mangled  bool // leave C++ and Rust names as the linker has them
}

// Profile is one pass over a recording. Any goroutine may call its methods.
type Profile struct {
	request load.Request
	lines   bool
	session *session.Session
	file    *perfdata.Reader // nil if it is live
	job     *capture.Live    // nil if it is a file

	closed     atomic.Bool
	discarding sync.Once

	mu       sync.Mutex
	state    state
	account  loss.Account // of a file that has been read
	warnings []string
}

type state uint8

const (
	unread state = iota
	reading
	read
)

func newProfile(name string, o Options) *Profile {
	p := &Profile{lines: !o.NoLines}
	p.request = load.Request{
		Name: name, Depth: max(0, o.MaxStack), Inline: !o.NoInline, Notice: p.warn,
		Objects: object.Options{SymFS: o.SymFS, Kallsyms: o.Kallsyms, VMLinux: o.VMLinux, Mangled: o.Mangled},
	}
	return p
}

func (p *Profile) sessionOptions() session.Options {
	o := p.request.Session()
	o.Detail.Lines = p.lines
	o.Labels.All, o.Bounded = true, true
	return o
}

// Open opens a perf.data file or directory. The caller closes the profile.
//
// A recording names the binaries to read, so open only one that you trust as far as that.
func Open(path string, options Options) (*Profile, error) {
	file, err := perfdata.Open(path)
	if err != nil {
		return nil, err
	}
	p := newProfile(path, options)
	p.file = file
	p.session = session.New(file, p.sessionOptions())
	return p, nil
}

var errUsed = errors.New("the profile is not open, or its samples have been read already")

// Samples yields the samples in time order, once. Each is borrowed until the loop advances.
// An error ends the sequence, after all the samples that came before it.
func (p *Profile) Samples() iter.Seq2[*Sample, error] {
	return func(yield func(*Sample, error) bool) {
		if !p.begin() {
			yield(nil, errUsed)
			return
		}
		defer p.end()
		if err := newPass(p).run(yield); err != nil {
			yield(nil, err)
		}
	}
}

func (p *Profile) begin() bool {
	if p == nil || p.session == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state != unread || p.closed.Load() {
		return false
	}
	p.state = reading
	return true
}

// end does what a Close during the loop had to leave.
func (p *Profile) end() {
	p.mu.Lock()
	p.state = read
	closed := p.closed.Load()
	p.mu.Unlock()
	if closed {
		_ = p.release() // Close has returned, so there is nobody to tell.
	}
}

// Close releases everything, and ends a loop over Samples. It stops a live profile, and sends
// SIGTERM to a command that still runs. Loss, Warnings and ExitStatus may be called after it.
func (p *Profile) Close() error {
	if p == nil || p.session == nil {
		return nil
	}
	p.mu.Lock()
	again, busy := p.closed.Swap(true), p.state == reading
	p.mu.Unlock()
	if p.job != nil {
		p.job.Stop()
	}
	if again || busy {
		return nil
	}
	return p.release()
}

func (p *Profile) release() error {
	if p.job == nil {
		return errors.Join(p.session.Close(), p.file.Close())
	}
	p.discardRest()
	return errors.Join(p.job.Close(), p.session.Close())
}

// maxWarnings bounds the warnings of a profile that runs for days.
const maxWarnings = 200

func (p *Profile) warn(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.warnings) >= maxWarnings {
		text = "there were more warnings than are kept"
	}
	if !slices.Contains(p.warnings, text) {
		p.warnings = append(p.warnings, text)
	}
}

// Warnings returns what sideband report would say above the profile: fallbacks, damage, loss,
// files without symbols, and stacks that are cut short. It is complete once Samples has ended.
// The text may hold names from the recording, with any control characters that those have.
func (p *Profile) Warnings() []string {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.warnings)
}

// Loss accounts for what a recording lacks.
type Loss struct {
	// Loss is that of all events together.
	record.Loss
	Events []EventLoss
	// Metadata counts the lost records of mappings and tasks, for want of which names may be wrong or missing.
	Metadata record.Figure
}

// EventLoss is one event's part of a [Loss].
type EventLoss struct {
	Event string
	record.Loss
}

// Loss returns the account of loss. A live profile has it so far at any time. A file has it
// once Samples has reached its end, and until then every figure is unknown.
func (p *Profile) Loss() Loss {
	if p == nil {
		return Loss{}
	}
	account := p.currentAccount()
	out := Loss{Loss: account.Sum(), Metadata: account.Metadata}
	for _, e := range account.Events {
		out.Events = append(out.Events, EventLoss{e.Name, e.Loss})
	}
	return out
}

func (p *Profile) currentAccount() loss.Account {
	p.mu.Lock()
	account := p.account
	p.mu.Unlock()
	if p.job != nil && len(account.Events) == 0 {
		return p.job.Loss()
	}
	return account
}
