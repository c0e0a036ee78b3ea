package python

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/sideband-perf/sideband/internal/symbol/language"
)

// A cause is why frames were read. With descriptionKind, these are the kinds of record of frames.c.
type cause uint16

const (
	forSample cause = iota
	forWait

	descriptionKind = 2
)

// A status says how a walk of frames ended.
type status uint16

const (
	whole status = iota
	broken
	deep
)

const maxFrames = 1024

// A reading is a thread's Python frames at one moment, innermost first.
type reading struct {
	time   uint64
	ip     uint64 // of a sample
	cause  cause
	status status
	frames []frame
	// doubtful says that the frames may be another thread's.
	doubtful bool
}

type frame struct {
	key    codeKey
	offset int32
	// entry is 0 unless C called the frame. It then has its lowest bit set, and the others are
	// those of an address in that call's native frame, or 0.
	entry uint32
}

// A codeKey stands for one code object.
type codeKey uint64

func parseReading(raw []byte) (r reading, ok bool) {
	const headSize, frameSize = 16, 16
	order := binary.LittleEndian
	if len(raw) < headSize {
		return r, false
	}
	r = reading{cause: cause(order.Uint16(raw)), status: status(order.Uint16(raw[2:])), ip: order.Uint64(raw[8:])}
	count := int(order.Uint32(raw[4:]))
	if count > (len(raw)-headSize)/frameSize {
		return r, false
	}
	r.frames = make([]frame, count)
	for i := range r.frames {
		f := raw[headSize+i*frameSize:]
		r.frames[i] = frame{codeKey(order.Uint64(f)), int32(order.Uint32(f[8:])), order.Uint32(f[12:])}
	}
	return r, true
}

// descriptionHead is the start of struct description.
type descriptionHead struct {
	Kind, Minor uint16
	FirstLine   int32
	Key         codeKey
	Code        uint64
	Sizes       [3]uint16
	Widths      [2]uint8
	WholeLines  uint32
	Used        uint32
}

// parseDescription leaves empty what the program could not read. The result borrows from raw.
func parseDescription(raw []byte) (head descriptionHead, d description, ok bool) {
	size, err := binary.Decode(raw, binary.LittleEndian, &head)
	if err != nil {
		return head, d, false
	}
	var parts [3][]byte
	data := raw[size:]
	for i, size := range head.Sizes {
		if int(size) > len(data) {
			return head, d, false
		}
		parts[i], data = data[:size], data[size:]
	}
	d = description{
		minor: head.Minor, firstLine: head.FirstLine,
		name: decodeText(parts[0], int(head.Widths[0])), file: decodeText(parts[1], int(head.Widths[1])),
	}
	if head.WholeLines != 0 {
		d.lines = parts[2]
	}
	return head, d, true
}

// A reading is made just before or after its sample. Only a thread whose CPU was taken away
// between the two, as by a hypervisor, has them further apart than close.
const (
	closeBy = uint64(100 * time.Microsecond)
	apart   = uint64(20 * time.Millisecond)
)

// readings has each thread's readings that wait for their samples, in time order.
type readings map[int32][]reading

func (all readings) after(tid int32, time uint64) int {
	i, _ := slices.BinarySearchFunc(all[tid], time, func(r reading, time uint64) int { return int(int64(r.time - time)) })
	return i
}

func (all readings) add(tid int32, r reading) {
	all[tid] = slices.Insert(all[tid], all.after(tid, r.time), r)
}

// find returns the reading that belongs to a sample. For a wait, ip is 0.
func (all readings) find(tid int32, time, ip uint64, c cause) (best reading, found bool) {
	const neighbours = 4
	list := all[tid]
	next := all.after(tid, time)
	least := apart
	for _, r := range list[max(0, next-neighbours):min(len(list), next+neighbours)] {
		distance := max(r.time, time) - min(r.time, time)
		if r.ip != ip {
			distance += apart - closeBy
		}
		if r.cause == c && distance < least {
			best, found, least = r, true, distance
		}
	}
	return best, found
}

// forget drops those that no sample from a time on can have.
func (all readings) forget(time uint64) {
	for tid, list := range all {
		if old := all.after(tid, time-min(time, apart)); old == len(list) {
			delete(all, tid)
		} else {
			all[tid] = list[old:]
		}
	}
}

// A code is what it takes to name the frames of a code object.
type code struct {
	function language.ID // 0 for code that is not to be shown
	lines    lineTable
}

// maxCodes bounds each of the two generations of codes.
const maxCodes = 1 << 16

// codes has the code objects that were described lately. Readings may still refer to the old ones.
type codes struct{ recent, old map[codeKey]*code }

func (c *codes) get(key codeKey) *code {
	if found := c.recent[key]; found != nil {
		return found
	}
	return c.old[key]
}

// add reports whether a new generation has begun.
func (c *codes) add(key codeKey, value *code) (turned bool) {
	turned = len(c.recent) >= maxCodes
	if turned || c.recent == nil {
		c.recent, c.old = map[codeKey]*code{}, c.recent
	}
	c.recent[key] = value
	return turned
}
