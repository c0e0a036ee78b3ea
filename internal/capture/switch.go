package capture

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf/btf"

	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/capture/rolling"
	"github.com/sideband-perf/sideband/record"
)

// maxGaps keeps a long run from saying much the same about each file.
const maxGaps = 20

// switching is the state of a recording that may have several files.
type switching struct {
	rolling  *rolling.Sink // nil if it has one, and keeps every sample
	shares   shares
	requests chan struct{} // from Switch
	asked    atomic.Bool   // a request or the clock wants a switch after this round

	samples   uint64     // those before the present file
	finishing *file      // the previous file, while it is being finished
	finished  chan error // tells when it is
	gaps      []string   // what has been said of missing symbols
	stamp     time.Time  // in the latest name
	oversized bool       // the user knows that metadata alone fills a file
}

// checkOutput refuses a series that needs a file with a name.
func (r *Recording) checkOutput() error {
	s := r.series
	if !r.out.named && (s.StampLast || s.MaxFiles > 0 || s.EverySize > 0 || s.EveryTime > 0) {
		return fmt.Errorf("cannot switch or rename files: the recording goes to %s. Name a regular file with -o",
			r.out.label())
	}
	return nil
}

// sink returns what the recorder is to write to.
func (r *Recording) sink() recorder.Sink {
	if !r.series.Switches() {
		return r.file.sink
	}
	options := rolling.Options{Probes: r.recorder.Probes(), HasBTF: kernelHasBTF}
	if r.series.Overwrite {
		options.Window = r.recorder.Capacity()
	}
	r.rolling = rolling.New(r.file.sink, r.recorder.Layout(), options)
	return r.rolling
}

func kernelHasBTF(id uint32) bool {
	handle, err := btf.NewHandleFromID(btf.ID(id))
	if err == nil {
		_ = handle.Close()
	}
	return !errors.Is(err, fs.ErrNotExist)
}

// Switch asks a series that is OnRequest, or that overwrites, for a new file. Any goroutine
// may call it, at any time.
func (r *Recording) Switch() {
	select {
	case r.requests <- struct{}{}:
	default: // An earlier request is still waiting.
	}
}

// watchForSwitches passes on each request and each tick of the clock, until stop is called.
func (r *Recording) watchForSwitches() (stop func()) {
	var requests <-chan struct{}
	if r.series.OnRequest || r.series.Overwrite || len(r.series.OnEvents) > 0 {
		requests = r.requests
	}
	ticks := time.Tick(r.series.EveryTime) // nil without an interval
	if requests == nil && ticks == nil {
		return func() {}
	}
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-requests:
			case <-ticks:
			}
			if !r.out.named {
				r.job.notice("ignored SIGUSR2: %s gets its samples at the end. For several dumps, name a file with -o",
					r.out.label())
				continue
			}
			r.asked.Store(true)
			r.recorder.Wake()
		}
	}()
	return func() { close(done) }
}

// afterRound ends the file or the recording, if it is time to.
func (r *Recording) afterRound(samples uint64) error {
	size := r.file.size.Load()
	var pending int64 // the bytes of the previous file, if they are not counted yet
	if r.finishing != nil {
		select {
		case err := <-r.finished:
			if err := r.collect(err); err != nil {
				return err
			}
		default:
			pending = r.finishing.size.Load()
		}
	}
	if limit := r.series.MaxSize; limit > 0 && r.result.Files.Stored+pending+size >= limit {
		r.result.Files.SizeReached = true
		if reached := r.job.Progress.SizeReached; reached != nil {
			reached()
		}
		r.recorder.Stop()
		return nil
	}
	full := r.isFull(size) && samples > r.samples
	if r.finishing != nil || !r.asked.Swap(false) && !full {
		return nil
	}
	return r.recorder.Cut(r.switchFile)
}

// isFull reports whether the present file has the size for a switch. Every file begins with a description
// of the target, which can be larger than that size, and must not make one file after another. So half
// of the size has to be samples, or whatever else came after the file's first round.
func (r *Recording) isFull(size int64) bool {
	limit := r.series.EverySize
	if limit <= 0 {
		return false
	}
	r.file.opening = cmp.Or(r.file.opening, size)
	if size < limit {
		return false
	}
	if max(size-r.file.opening, r.rolling.Share().SampleBytes) >= limit/2 {
		return true
	}
	if !r.oversized && r.file.opening >= limit {
		r.oversized = true
		r.job.notice("each file starts with about %d KiB of metadata, so the files will pass the size of --switch-output.",
			r.file.opening>>10)
	}
	return false
}

// conclude gives the present file its last records, and returns its ending.
func (r *Recording) conclude(account recorder.Account) (ending, error) {
	if r.rolling == nil {
		return r.ending(account), nil
	}
	if err := r.rolling.Dump(); err != nil {
		return ending{}, err
	}
	share := r.rolling.Share()
	// Overwritten samples are written as lost ones, so that perf shows them too.
	for i, n := range share.Overwritten {
		if n == 0 {
			continue
		}
		id := r.recorder.Events()[i].Descriptors[0].ID
		total := &record.LostSamples{Stamp: record.Stamp{Event: i, ID: id}, Count: n}
		raw, err := r.recorder.Layout().Encode(total, nil)
		if err == nil {
			err = r.file.sink.WriteRaw(raw)
		}
		if err != nil {
			return ending{}, err
		}
	}
	return r.ending(r.shares.take(account, share)), nil
}

// switchFile begins the next file at once, and finishes the present one beside it:
// that may take longer than the rings can wait.
func (r *Recording) switchFile(account recorder.Account) error {
	end, err := r.conclude(account)
	if err != nil {
		return err
	}
	stamp := r.nextStamp()
	aside := r.out.path + ".part-" + stamp
	if err := os.Rename(r.out.path, aside); err != nil {
		return fmt.Errorf("cannot switch files: %w", err)
	}
	previous := r.file
	r.samples = account.Samples
	r.finishing = previous
	r.finished = make(chan error, 1)
	go func() {
		err := previous.finish(end)
		publishErr := r.publish(aside, stamp, err == nil)
		r.finished <- cmp.Or(r.explain(err), publishErr)
		r.recorder.Wake()
	}()
	f, err := os.OpenFile(r.out.path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return cannotCreate(r.out.path, err)
	}
	next, err := r.openFile(&output{File: f, path: r.out.path, named: true})
	if err != nil {
		return errors.Join(err, f.Close(), os.Remove(f.Name()))
	}
	r.file = next
	return r.rolling.Switch(next.sink)
}

// nextStamp returns the time as perf puts it in a name, to the hundredth of a second.
// It is later than the last one, and no file has it.
func (r *Recording) nextStamp() string {
	const step = 10 * time.Millisecond
	at := time.Now().Truncate(step)
	for ; ; at = at.Add(step) {
		if !at.After(r.stamp) {
			at = r.stamp.Add(step)
		}
		stamp := fmt.Sprintf("%s%02d", at.Format("20060102150405"), at.Nanosecond()/int(step))
		if _, err := os.Lstat(r.out.path + "." + stamp); err != nil {
			r.stamp = at
			return stamp
		}
	}
}

// publish gives a file its final name. One that is whole may displace the oldest.
func (r *Recording) publish(path, stamp string, whole bool) error {
	name := r.out.path + "." + stamp
	if err := os.Rename(path, name); err != nil || !whole {
		return err
	}
	if finished := r.job.Progress.FileFinished; finished != nil {
		finished(name)
	}
	files := &r.result.Files
	files.Stamped = append(files.Stamped, name)
	if r.series.MaxFiles == 0 || uint(len(files.Stamped)) <= r.series.MaxFiles {
		return nil
	}
	if err := os.Remove(files.Stamped[0]); err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.job.notice("cannot remove the oldest file: %v", err)
	} else {
		files.Removed++
	}
	files.Stamped = files.Stamped[1:]
	return nil
}

// collect takes note that the previous file has been finished.
func (r *Recording) collect(err error) error {
	r.count(r.finishing)
	r.finishing = nil
	return err
}

// count adds a finished file to the totals, and says which symbols it lacks.
func (r *Recording) count(f *file) {
	stored, original := f.writer.Written()
	r.result.Files.Stored += stored
	r.result.Files.Original += original
	tell := r.job.Progress.SymbolsMissing
	if tell == nil {
		return
	}
	for _, gap := range f.symbols.Gaps() {
		if !slices.Contains(r.gaps, gap) && len(r.gaps) < maxGaps {
			r.gaps = append(r.gaps, gap)
			tell(gap)
		}
	}
}

// awaitPrevious waits until the previous file, if there is one, has been finished.
func (r *Recording) awaitPrevious() error {
	if r.finishing == nil {
		return nil
	}
	return r.collect(<-r.finished)
}

// finishLast finishes the last file, and returns the account of all.
func (r *Recording) finishLast(account recorder.Account) (recorder.Account, error) {
	end, err := r.conclude(account)
	if err == nil {
		err = r.file.finish(end)
	}
	previous := r.awaitPrevious()
	if err = cmp.Or(previous, err); err != nil {
		return account, err
	}
	r.count(r.file)
	if r.series.StampLast {
		err = r.publish(r.out.path, r.nextStamp(), true)
	}
	return r.shares.whole(account), err
}
