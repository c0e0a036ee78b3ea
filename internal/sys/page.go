package sys

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Page is the control page at the start of an event's mapping.
type Page unix.PerfEventMmapPage

// PageOf returns the control page of a mapping. It is valid while mem is mapped.
func PageOf(mem []byte) *Page { return (*Page)(unsafe.Pointer(&mem[0])) }

// Head returns how far the kernel has written. The bytes up to there may then be read.
func (p *Page) Head() uint64 { return atomic.LoadUint64(&p.Data_head) }

// SetTail gives the bytes before tail back to the kernel.
func (p *Page) SetTail(tail uint64) { atomic.StoreUint64(&p.Data_tail, tail) }

const (
	canReadCounter = 1 << 2
	canReadTime    = 1 << 3
	clockIsShort   = 1 << 5
)

// OffersCounter reports whether the kernel offers both the counter and its times to user space.
func (p *Page) OffersCounter() bool {
	const both = canReadCounter | canReadTime
	return atomic.LoadUint64(&p.Capabilities)&both == both
}

// ReadCounter reads an event without a system call, if it is on the hardware now.
// Only the thread that the event counts may call it.
func (p *Page) ReadCounter() (value, enabled, running uint64, ok bool) {
	return p.readCounter(readCounter, readClock)
}

func (p *Page) readCounter(counter func(uint32) uint64, clock func() uint64) (value, enabled, running uint64, ok bool) {
	for {
		// The kernel changes the page only while this thread is interrupted, and bumps Lock when it does.
		sequence := atomic.LoadUint32(&p.Lock)
		index := atomic.LoadUint32(&p.Index)
		if index == 0 || !p.OffersCounter() {
			return 0, 0, 0, false
		}
		unused := (64 - p.Pmc_width) & 63
		value = uint64(p.Offset + int64(counter(index-1)<<unused)>>unused)
		elapsed := p.sinceUpdate(clock())
		enabled, running = p.Time_enabled+elapsed, p.Time_running+elapsed
		if atomic.LoadUint32(&p.Lock) == sequence {
			return value, enabled, running, true
		}
	}
}

// sinceUpdate turns a clock reading into nanoseconds since the page's times were written.
func (p *Page) sinceUpdate(cycles uint64) uint64 {
	if p.Capabilities&clockIsShort != 0 {
		cycles = p.Time_cycles + (cycles-p.Time_cycles)&p.Time_mask
	}
	whole, part := cycles>>p.Time_shift, cycles&(1<<p.Time_shift-1)
	return p.Time_offset + whole*uint64(p.Time_mult) + part*uint64(p.Time_mult)>>p.Time_shift
}
