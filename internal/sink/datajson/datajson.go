// Package datajson is the sink that writes a recording as perf data convert --to-json does.
package datajson

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/view/lines"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

type headers struct {
	Version       int      `json:"header-version"`
	Captured      string   `json:"captured-on,omitempty"`
	DataOffset    int64    `json:"data-offset"`
	DataSize      int64    `json:"data-size"`
	FeatureOffset int64    `json:"feat-offset"`
	Hostname      string   `json:"hostname"`
	OSRelease     string   `json:"os-release"`
	Arch          string   `json:"arch"`
	CPU           string   `json:"cpu-desc"`
	CPUID         string   `json:"cpuid"`
	Online        uint32   `json:"nrcpus-online"`
	Available     uint32   `json:"nrcpus-avail"`
	Clock         *int32   `json:"clockid,omitempty"`
	ClockTime     uint64   `json:"clock-time,omitempty"`
	RealTime      uint64   `json:"real-time,omitempty"`
	Recorder      string   `json:"perf-version"`
	CommandLine   []string `json:"cmdline"`
}

func headersOf(r *perfdata.Reader) headers {
	h, info := r.Header(), r.Info()
	out := headers{
		Version:    1,
		DataOffset: int64(info.Data.Offset), DataSize: int64(info.Data.Size), FeatureOffset: int64(info.Data.Offset + info.Data.Size),
		Hostname: h.Hostname, OSRelease: h.OSRelease, Arch: h.Arch,
		CPU: h.CPUDescription, CPUID: h.CPUID, Online: h.CPUsOnline, Available: h.CPUsAvailable,
		Recorder: h.Version, CommandLine: append([]string{}, h.CommandLine...),
	}
	if !info.Modified.IsZero() {
		out.Captured = info.Modified.UTC().Format(time.RFC3339)
	}
	if c := h.Clock; c != nil {
		out.Clock, out.ClockTime, out.RealTime = new(int32(c.ID)), c.Time, c.Wall
	}
	return out
}

type writer struct {
	names     *names.Namer
	numbering *stack.Locations
	texts     map[stack.LocationID]string // what follows each location's address
	samples   int
	out       []byte
}

// Write writes all of a recording, and returns the number of its samples.
func Write(w io.Writer, r *perfdata.Reader, request load.Request) (samples int, err error) {
	head, err := json.MarshalIndent(headersOf(r), "\t", "\t")
	if err != nil {
		return 0, err
	}
	options := request.Session()
	options.Detail.Inline = false
	options.Bounded = true
	s := session.New(r, options)
	defer func() { err = errors.Join(err, s.Close()) }()
	j := &writer{names: s.Names, texts: map[stack.LocationID]string{}}
	j.out = fmt.Appendf(nil, "{\n\t\"linux-perf-json-version\": 1,\n\t\"headers\": %s,\n\t\"samples\": [", head)
	var failed error
	err = request.Read(r, s, func(b *replay.Batch) {
		if failed == nil {
			j.add(b)
			_, failed = w.Write(j.out)
			j.out = j.out[:0]
		}
	})
	if err != nil || failed != nil {
		return 0, errors.Join(err, failed)
	}
	request.WarnOfGaps(r, s)
	_, err = w.Write(append(j.out, "\n\t]\n}\n"...))
	return j.samples, err
}

func (j *writer) add(b *replay.Batch) {
	if b.Numbering != j.numbering {
		j.numbering = b.Numbering
		clear(j.texts)
	}
	for i := range b.Events {
		if e := &b.Events[i]; e.Other == nil {
			j.addSample(b, e)
		}
	}
}

func (j *writer) addSample(b *replay.Batch, e *replay.Event) {
	if j.samples > 0 {
		j.out = append(j.out, ',')
	}
	j.samples++
	j.out = fmt.Appendf(j.out, "\n\t\t{\n\t\t\t\"timestamp\": %d,\n\t\t\t\"pid\": %d,\n\t\t\t\"tid\": %d,\n", e.Time, e.Task.PID, e.Task.TID)
	if e.CPU >= 0 {
		j.out = fmt.Appendf(j.out, "\t\t\t\"cpu\": %d,\n", e.CPU)
	}
	j.out = append(lines.AppendString(append(j.out, "\t\t\t\"comm\": "...), e.Task.Comm), ",\n\t\t\t\"callchain\": ["...)
	j.addFrame(b, e.IP, e.Frames[0])
	i := 0
	for link := range record.Chain(e.Mode, e.Callchain) {
		if i > 0 || link.Addr != e.IP { // A chain mostly starts with the sampled address.
			j.out = append(j.out, ',')
			j.addFrame(b, link.Addr, e.Chain[i])
		}
		i++
	}
	j.out = append(j.out, "\n\t\t\t]\n\t\t}"...)
}

func (j *writer) addFrame(b *replay.Batch, addr uint64, id stack.LocationID) {
	text, known := j.texts[id]
	if !known {
		if f := j.names.Frame(b.Locations[id], names.Detail{Symbols: true}); f.Symbol != "" {
			text = fmt.Sprintf(",\n\t\t\t\t\t\"symbol\": %s,\n\t\t\t\t\t\"dso\": %s", lines.AppendString(nil, f.Symbol), lines.AppendString(nil, f.Object))
		}
		j.texts[id] = text
	}
	j.out = strconv.AppendUint(append(j.out, "\n\t\t\t\t{\n\t\t\t\t\t\"ip\": \"0x"...), addr, 16)
	j.out = append(append(append(j.out, '"'), text...), "\n\t\t\t\t}"...)
}
