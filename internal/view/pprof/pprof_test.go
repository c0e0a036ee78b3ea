package pprof_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/profiles"
	"github.com/sideband-perf/sideband/internal/view/pprof"
)

// A message is a decoded protocol buffer, by field number.
type message struct {
	numbers map[uint64][]uint64
	nested  map[uint64][][]byte
}

func varint(data *[]byte) uint64 {
	value, n := binary.Uvarint(*data)
	if n <= 0 {
		panic("a number is cut off")
	}
	*data = (*data)[n:]
	return value
}

func decode(data []byte) message {
	m := message{map[uint64][]uint64{}, map[uint64][][]byte{}}
	for len(data) > 0 {
		key := varint(&data)
		value := varint(&data)
		field := key >> 3
		if key&7 == 0 {
			m.numbers[field] = append(m.numbers[field], value)
		} else {
			m.nested[field] = append(m.nested[field], data[:value])
			data = data[value:]
		}
	}
	return m
}

func (m message) number(field uint64) uint64 { return append(m.numbers[field], 0)[0] }

func (m message) all(field uint64) (list []message) {
	for _, data := range m.nested[field] {
		list = append(list, decode(data))
	}
	return list
}

// describe follows the field numbers of profile.proto.
func describe(profile message) (lines []string) {
	text := func(id uint64) string { return string(profile.nested[6][id]) }
	for _, kind := range profile.all(1) {
		lines = append(lines, text(kind.number(1))+"/"+text(kind.number(2)))
	}
	functions, locations := map[uint64]string{}, map[uint64]string{}
	for _, f := range profile.all(5) {
		functions[f.number(1)] = text(f.number(2))
	}
	for _, l := range profile.all(4) {
		start := profile.all(3)[0].number(2)
		locations[l.number(1)] = fmt.Sprintf("%s@%#x", functions[l.all(4)[0].number(1)], l.number(3)-start)
	}
	for _, sample := range profile.all(2) {
		line := fmt.Sprint(sample.numbers[2])
		for ids := sample.nested[1][0]; len(ids) > 0; {
			line += " " + locations[varint(&ids)]
		}
		for _, label := range sample.all(3) {
			value := text(label.number(2))
			if value == "" {
				value = fmt.Sprint(label.number(3))
			}
			line += " " + text(label.number(1)) + "=" + value
		}
		lines = append(lines, line)
	}
	return append(lines, fmt.Sprintf("%s from %d for %d, period %d: %s", text(profile.all(3)[0].number(5)),
		profile.number(9), profile.number(10), profile.number(12), text(profile.number(13))))
}

func TestAProfileDecodesToItsSamples(t *testing.T) {
	p := profiles.Of(t, "app;main;hash 3 100", "tool;main 1 500")
	var out bytes.Buffer
	err := pprof.Write(&out, &pprof.Profile{
		Profile: p.Profile, Event: "cpu-clock", Unit: p.Unit(0),
		Start: time.Unix(0, 77), Duration: 88, Comments: []string{"some were lost"},
	})
	if err != nil {
		t.Fatal(err)
	}
	z, err := gzip.NewReader(&out)
	if err != nil {
		t.Fatal(err)
	}
	data, err := io.ReadAll(z)
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		"samples/count",
		"cpu/nanoseconds",
		"[3 300] hash@0x108 main@0x7 comm=app pid=1 tid=1", // A caller's address is within its call.
		"[1 500] main@0x8 comm=tool pid=2 tid=2",
		"/app from 77 for 88, period 200: some were lost",
	}
	if diff := cmp.Diff(want, describe(decode(data))); diff != "" {
		t.Error(diff)
	}
}
