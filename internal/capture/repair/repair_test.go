package repair_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/internal/capture/repair"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/internal/test/testfile"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// disk is a file in memory, with so much room.
type disk struct {
	data []byte
	room int
}

func (d *disk) Write(p []byte) (int, error) {
	if len(d.data)+len(p) > d.room {
		return 0, syscall.ENOSPC
	}
	d.data = append(d.data, p...)
	return len(p), nil
}

func (d *disk) WriteAt(p []byte, at int64) (int, error) { return copy(d.data[at:], p), nil }
func (d *disk) ReadAt(p []byte, at int64) (int, error)  { return bytes.NewReader(d.data).ReadAt(p, at) }

func mend(data []byte, to io.Writer) (repair.Result, error) {
	r, err := perfdata.NewReader(bytes.NewReader(data))
	if err != nil {
		return repair.Result{}, err
	}
	return repair.Copy(to, r)
}

// read returns a recording's samples, and what else its reader says.
func read(t *testing.T, data []byte) (samples [][]byte, r *perfdata.Reader, failure error) {
	r, err := perfdata.NewReader(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	for raw, err := range r.Records() {
		failure = err
		if raw.Type == record.TypeSample {
			samples = append(samples, raw.Clone().Body)
		}
	}
	return samples, r, failure
}

func TestCutsAreRepaired(t *testing.T) {
	testenv.NeedHost(t)
	for name, options := range testfile.Forms() {
		data, repaired := testfile.Small(t, options), false
		for size := 0; size <= len(data); size += 13 {
			out := &disk{room: 1 << 20}
			result, err := mend(data[:size], out)
			if err != nil && !repaired {
				continue
			}
			repaired = true
			want, before, _ := read(t, data[:size])
			got, after, failure := read(t, out.data)
			if err != nil || failure != nil || len(after.Warnings()) > 0 || !slices.EqualFunc(want, got, bytes.Equal) ||
				result.Samples != len(want) || len(after.Header().BPFPrograms) != len(before.Header().BPFPrograms) ||
				after.Events()[0].Name != before.Events()[0].Name || len(want) < 2*testfile.Rounds && !result.Incomplete {
				t.Fatalf("%s cut at %d: %+v, %v, %v, %q", name, size, result, err, failure, after.Warnings())
			}
		}
		if !repaired {
			t.Errorf("%s was never repaired", name)
		}
	}
}

func TestDamageInTheMiddle(t *testing.T) {
	data := testfile.Small(t, perfdata.Options{})
	var at []int64
	r, _ := perfdata.NewReader(bytes.NewReader(data))
	for raw, err := range r.Records() {
		if err == nil && raw.Type == record.TypeSample {
			at = append(at, raw.Offset)
		}
	}
	data[at[1]+record.HeaderSize] = 99 // the id of no event
	clear(data[at[4]:][:record.HeaderSize])
	result, err := mend(data, &disk{room: 1 << 20})
	end := r.Info().Data.Offset + r.Info().Data.Size
	if err != nil || result.Samples != 3 || result.Broken != 1 || result.Damage == nil || result.Unread != int64(end)-at[4] || !result.Incomplete {
		t.Errorf("%+v, %v", result, err)
	}
}

func TestFullDisk(t *testing.T) {
	data := testfile.Small(t, perfdata.Options{})
	for room := 0; room < len(data); room += 100 {
		if _, err := mend(data, &disk{room: room}); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("with room for %d bytes: %v", room, err)
		}
	}
}

// What repair writes has no damage left.
func FuzzCopy(f *testing.F) {
	for _, options := range testfile.Forms() {
		f.Add(testfile.Small(f, options))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		out := &disk{room: 1 << 24}
		if result, err := mend(data, out); err == nil {
			if got, r, failure := read(t, out.data); failure != nil || len(got) != result.Samples || len(r.Warnings()) > 0 {
				t.Errorf("%d samples of %d: %v, %q", len(got), result.Samples, failure, r.Warnings())
			}
		}
	})
}
