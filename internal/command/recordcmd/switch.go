package recordcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/recorder"
	"github.com/sideband-perf/sideband/internal/rolling"
	"github.com/sideband-perf/sideband/internal/safe"
	"github.com/sideband-perf/sideband/record"
)

// maxGaps keeps a long run from saying much the same about each file.
const maxGaps = 20

// switching is the state of a recording that may have several files.
type switching struct {
	rolling *rolling.Sink // nil if it has one, and keeps every sample
	shares  shares
	asked   atomic.Bool // by a signal or the clock
	limited bool        // --max-size has ended the recording

	samples          uint64     // those before the present file
	stored, original int64      // the bytes of the finished files
	finishing        *file      // the previous file, while it is being finished
	finished         chan error // tells when it is
	names            []string   // of the files that --switch-max-files may remove
	removed          uint64     // the files that it has removed
	gaps             []string   // what has been said of missing symbols
	stamp            time.Time  // in the latest name
}

// checkOutput refuses the flags that need a file with a name.
func (s *session) checkOutput() error {
	if s.out.stream && (s.series.stampsLast || s.series.maxFiles > 0) {
		return fmt.Errorf("cannot switch or rename files: the recording goes to %s. Name a regular file with -o", s.out.label())
	}
	return nil
}

// sink returns what the recorder is to write to.
func (s *session) sink() recorder.Sink {
	if !s.series.switches() {
		return s.file.sink
	}
	options := rolling.Options{Now: time.Now, Runs: threadRuns, HasBTF: kernelHasBTF}
	if s.series.overwrite {
		options.Window = s.recorder.Capacity()
	}
	s.rolling = rolling.New(s.file.sink, s.recorder.Layout(), options)
	return s.rolling
}

func threadRuns(pid, tid int32) bool {
	return !errors.Is(unix.Tgkill(int(pid), int(tid), 0), unix.ESRCH) // signal 0 only asks
}

func kernelHasBTF(id uint32) bool {
	handle, err := btf.NewHandleFromID(btf.ID(id))
	if err == nil {
		_ = handle.Close()
	}
	return !errors.Is(err, fs.ErrNotExist)
}

// watchForSwitches asks for a switch at each SIGUSR2 and tick, until stop is called.
func (s *session) watchForSwitches() (stop func()) {
	if !s.series.onSignal && s.series.everyTime == 0 {
		return func() {}
	}
	signals, done, ticks := make(chan os.Signal, 1), make(chan struct{}), time.Tick(s.series.everyTime)
	if s.series.onSignal {
		signal.Notify(signals, unix.SIGUSR2)
	}
	go func() {
		for {
			select {
			case <-done:
				return
			case <-signals:
			case <-ticks:
			}
			if s.out.stream {
				s.notice("ignored SIGUSR2: %s gets its samples at the end. For several dumps, name a file with -o", s.out.label())
				continue
			}
			s.asked.Store(true)
			s.recorder.Wake()
		}
	}()
	return func() {
		signal.Stop(signals)
		close(done)
	}
}

// afterRound ends the file or the recording, if it is time to.
func (s *session) afterRound(samples uint64) error {
	size, pending := s.file.size.Load(), int64(0)
	if s.finishing != nil {
		select {
		case err := <-s.finished:
			if err := s.collect(err); err != nil {
				return err
			}
		default:
			pending = s.finishing.size.Load()
		}
	}
	if limit := s.series.maxSize; limit > 0 && s.stored+pending+size >= limit {
		s.limited = true
		s.notice("the recording has reached --max-size %s, and ends here.", s.long.maxSize)
		s.recorder.Stop()
		return nil
	}
	// What opens a file may be larger than the size, and must not make one file after another.
	full := s.series.everySize > 0 && size >= s.series.everySize && samples > s.samples
	if s.finishing != nil || !s.asked.Swap(false) && !full {
		return nil
	}
	return s.recorder.Cut(s.switchFile)
}

// conclude gives the present file its last records, and returns its ending.
func (s *session) conclude(account recorder.Account) (ending, error) {
	if s.rolling == nil {
		return s.ending(account), nil
	}
	if err := s.rolling.Dump(); err != nil {
		return ending{}, err
	}
	share := s.rolling.Share()
	for i, n := range share.Overwritten { // so that perf shows them too
		if n == 0 {
			continue
		}
		total := &record.LostSamples{Stamp: record.Stamp{Event: i, ID: s.recorder.Events()[i].Descriptors[0].ID}, Count: n}
		raw, err := s.recorder.Layout().Encode(total, nil)
		if err == nil {
			err = s.file.sink.WriteRaw(raw)
		}
		if err != nil {
			return ending{}, err
		}
	}
	return s.ending(s.shares.take(account, share)), nil
}

// switchFile begins the next file at once, and finishes the present one beside it:
// that may take longer than the rings can wait.
func (s *session) switchFile(account recorder.Account) error {
	end, err := s.conclude(account)
	if err != nil {
		return err
	}
	stamp := s.nextStamp()
	aside := s.out.path + ".part-" + stamp
	if err := os.Rename(s.out.path, aside); err != nil {
		return fmt.Errorf("cannot switch files: %w", err)
	}
	previous := s.file
	s.samples, s.finishing, s.finished = account.Samples, previous, make(chan error, 1)
	go func() {
		err := previous.finish(end)
		s.finished <- cmp.Or(s.explain(err), s.publish(aside, stamp, err == nil))
		s.recorder.Wake()
	}()
	f, err := os.OpenFile(s.out.path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return cannotCreate(s.out.path, err)
	}
	next, err := s.openFile(&output{File: f, path: s.out.path})
	if err != nil {
		return errors.Join(err, f.Close(), os.Remove(f.Name()))
	}
	s.file = next
	return s.rolling.Switch(next.sink)
}

// nextStamp returns the time as perf puts it in a name, to the hundredth of a second.
// It is later than the last one, and no file has it.
func (s *session) nextStamp() string {
	const step = 10 * time.Millisecond
	at := time.Now().Truncate(step)
	for ; ; at = at.Add(step) {
		if !at.After(s.stamp) {
			at = s.stamp.Add(step)
		}
		stamp := fmt.Sprintf("%s%02d", at.Format("20060102150405"), at.Nanosecond()/int(step))
		if _, err := os.Lstat(s.out.path + "." + stamp); err != nil {
			s.stamp = at
			return stamp
		}
	}
}

// publish gives a file its final name. One that is whole may displace the oldest.
func (s *session) publish(path, stamp string, whole bool) error {
	name := s.out.path + "." + stamp
	if err := os.Rename(path, name); err != nil || !whole {
		return err
	}
	if !s.quiet {
		_, _ = fmt.Fprintf(s.cmd.ErrOrStderr(), "[ sideband record: Dump %s ]\n", safe.Text(name))
	}
	if s.series.maxFiles == 0 {
		return nil
	}
	if s.names = append(s.names, name); uint(len(s.names)) > s.series.maxFiles {
		if err := os.Remove(s.names[0]); err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.notice("cannot remove the oldest file: %v", err)
		} else {
			s.removed++
		}
		s.names = s.names[1:]
	}
	return nil
}

// collect takes note that the previous file has been finished.
func (s *session) collect(err error) error {
	s.count(s.finishing)
	s.finishing = nil
	return err
}

// count adds a finished file to the totals, and says which symbols it lacks.
func (s *session) count(f *file) {
	stored, original := f.writer.Written()
	s.stored, s.original = s.stored+stored, s.original+original
	for _, gap := range f.symbols.Gaps() {
		if !s.embedded && !slices.Contains(s.gaps, gap) && len(s.gaps) < maxGaps {
			s.gaps = append(s.gaps, gap)
			s.notice("%s", gap)
		}
	}
}

func (s *session) awaitPrevious() error {
	if s.finishing == nil {
		return nil
	}
	return s.collect(<-s.finished)
}

// finishLast finishes the last file, and returns the account of all.
func (s *session) finishLast(account recorder.Account) (recorder.Account, error) {
	end, err := s.conclude(account)
	if err == nil {
		err = s.file.finish(end)
	}
	if err = cmp.Or(s.awaitPrevious(), err); err != nil {
		return account, err
	}
	if s.count(s.file); s.series.stampsLast {
		err = s.publish(s.out.path, s.nextStamp(), true)
	}
	return s.shares.whole(account), err
}
