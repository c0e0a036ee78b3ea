package hotspot

import (
	"slices"
	"sort"
)

// A codeHeap is one part of the code cache. Its map has a byte for each segment: 0 for the
// first of a block, and for the others a number of segments to go back.
type codeHeap struct{ low, high, segmentMap, shift uint64 }

func (vm *VM) heapOf(pc uint64) *codeHeap {
	for i := range vm.heaps {
		if h := &vm.heaps[i]; h.low <= pc && pc < h.high {
			return h
		}
	}
	return nil
}

// blockOf returns the start of the block that holds an address.
func (h *codeHeap) blockOf(r *reader, pc uint64) uint64 {
	const (
		unused   = 0xff
		window   = 1024
		maxReads = 256
	)
	segment := (pc - h.low) >> h.shift
	for range maxReads {
		first := segment - min(segment, window)
		steps := r.block(h.segmentMap+first, segment-first+1)
		for r.err == nil && segment >= first {
			step := steps.u8(segment - first)
			if step == 0 {
				return h.low + segment<<h.shift
			}
			r.require(step != unused && step <= segment)
			segment -= step
		}
		if r.err != nil {
			break
		}
	}
	r.require(false)
	return 0
}

// A blob is a piece of generated code: a compiled method, or stubs.
type blob struct {
	lifetime
	identity
	name          string
	code, codeEnd uint64
	frameSize     uint64 // with the return address; 0 if it has none or that varies
	complete      uint64 // the address from which the frame is all there

	// These are a compiled method's.
	entry         uint64
	deoptHandlers [2]uint64 // the return addresses of frames whose code has been thrown away
	originalPC    uint64    // where in such a frame the real one is
	places        []place
	scopes        block
	methods       block

	sites map[siteKey]*site
}

// An identity differs between any two blobs that a JVM has had.
type identity struct{ start, size, nameAddr, method, compilation uint64 }

// A place gives the scope of the code that ends at an offset.
type place struct{ end, scope uint32 }

// maxBlob bounds a blob and each part of its debug information. The JVM's own limits are far lower.
const maxBlob = 8 << 20

func (b *blob) isMethod() bool { return b.method != 0 }

func (b *blob) holds(pc uint64) bool { return b.code <= pc && pc < b.codeEnd }

func (vm *VM) codeTrust() trust {
	if vm.layout.version < 20 {
		return sweptTrust
	}
	return usualTrust
}

// blob returns the blob that held an address in a period. If that is not certain,
// it returns the one that holds it now, or nil.
func (vm *VM) blob(pc uint64, p Period) (b *blob, certain bool) {
	trust := vm.codeTrust()
	var current *blob
	for _, b := range slices.Backward(vm.blobs[pc/pageSize]) {
		if !b.holds(pc) {
			continue
		}
		if vm.code.isStale(&b.lifetime, p, trust) {
			vm.checkBlob(b)
		}
		if vm.code.covers(&b.lifetime, p, trust) {
			return b, true
		}
		if !b.gone {
			current = b
		}
	}
	if current != nil {
		return current, false
	}
	b = vm.readBlob(pc)
	if b == nil {
		return nil, false
	}
	vm.addBlob(b)
	return b, vm.code.covers(&b.lifetime, p, trust)
}

func (vm *VM) addBlob(b *blob) {
	const perPage = 64 // more than a page has room for at one time
	for page := b.code / pageSize; page <= b.codeEnd/pageSize; page++ {
		list := vm.blobs[page]
		for _, old := range list {
			old.gone = old.gone || old.code < b.codeEnd && b.code < old.codeEnd
		}
		if len(list) >= perPage {
			list = slices.Delete(list, 0, 1)
		}
		vm.blobs[page] = append(list, b)
		vm.held += 32
	}
	vm.held += 512 + 8*len(b.places) + len(b.scopes) + len(b.methods)
}

// checkBlob finds out whether a blob is still there.
func (vm *VM) checkBlob(b *blob) {
	began := vm.code.now()
	r := &reader{memory: vm.memory}
	header := vm.readHeader(r, b.start)
	switch {
	case r.isGone():
	case r.err == nil && vm.identify(b.start, header, b.isMethod()) == b.identity:
		b.checked = began
	default:
		b.gone = true
	}
}

// readHeader reads as much as a compiled method's header takes, and so more than a stub's.
func (vm *VM) readHeader(r *reader, start uint64) block {
	l := vm.layout
	header := r.block(start-l.heap.blockSize, l.heap.blockSize+l.compiled.size)
	r.require(header.u8(l.heap.blockUsed) != 0)
	return header.from(l.heap.blockSize)
}

func (vm *VM) identify(start uint64, header block, isMethod bool) identity {
	l := vm.layout
	id := identity{start: start, size: header.u32(l.blob.size), nameAddr: header.u64(l.blob.name)}
	if isMethod {
		id.method, id.compilation = header.u64(l.compiled.method), header.u32(l.compiled.id)
	}
	return id
}

func (vm *VM) readBlob(pc uint64) *blob {
	heap := vm.heapOf(pc)
	if heap == nil || vm.code.ended {
		return nil
	}
	l := vm.layout
	began := vm.code.now()
	r := &reader{memory: vm.memory}
	start := heap.blockOf(r, pc) + l.heap.blockSize
	header := vm.readHeader(r, start)
	b := &blob{name: r.text(header.u64(l.blob.name)), sites: map[siteKey]*site{}}
	b.identity = vm.identify(start, header, b.name == "nmethod" || b.name == "native nmethod")
	b.code, b.codeEnd = header.u64(l.blob.code), header.u64(l.blob.codeEnd)
	complete := header.i32(l.blob.frameComplete)
	if l.compact() {
		b.code, b.codeEnd = start+header.u32(l.blob.code), start+header.u32(l.blob.codeEnd)
		complete = uint64(int16(header.u16(l.blob.frameComplete)))
	}
	b.complete = b.code + complete
	if words := int32(header.u32(l.blob.frameSize)); words > 0 {
		b.frameSize = 8 * uint64(words)
	}
	r.require(b.size <= maxBlob && start <= b.code && b.holds(pc) && b.codeEnd-start <= b.size)
	if b.isMethod() {
		vm.readCompiled(r, b, header)
	}
	if r.err != nil {
		return nil
	}
	b.seen, b.checked = vm.code.now(), began
	return b
}

func (vm *VM) readCompiled(r *reader, b *blob, header block) {
	l, c := vm.layout, &vm.layout.compiled
	b.originalPC = header.i32(c.originalPC)
	var places block
	if l.compact() {
		b.entry = b.code + header.u16(c.entry)
		b.deoptHandlers = [2]uint64{b.start + header.i32(c.deoptHandler), b.start + header.i32(c.deoptHandleHandler)}
		fixed, changing := header.u64(c.immutable), header.u64(c.mutable)
		places = r.bytes(fixed+header.u32(c.places), fixed+header.u32(c.scopes), maxBlob)
		b.scopes = r.bytes(fixed+header.u32(c.scopes), fixed+header.u32(c.immutableSize), maxBlob)
		b.methods = r.bytes(changing+header.u32(c.relocationSize), changing+header.u32(c.mutableSize), maxBlob)
	} else {
		b.entry = header.u64(c.entry)
		b.deoptHandlers = [2]uint64{header.u64(c.deoptHandler), header.u64(c.deoptHandleHandler)}
		placesStart := b.start + header.u32(c.places)
		places = r.bytes(placesStart, b.start+header.u32(c.placesEnd), maxBlob)
		b.scopes = r.bytes(header.u64(c.scopes), placesStart, maxBlob)
		b.methods = r.bytes(b.start+header.u32(c.methods), header.u64(c.scopes), maxBlob)
	}
	for ; l.place.size >= 8 && places.has(0, l.place.size); places = places[l.place.size:] {
		p := place{end: uint32(places.u32(l.place.pc)), scope: uint32(places.u32(l.place.scope))}
		if p.scope != 0 { // The first and the last only mark the ends.
			b.places = append(b.places, p)
		}
	}
}

// placeAfter returns the first place that ends after an address.
func (b *blob) placeAfter(pc uint64) (place, bool) {
	i := sort.Search(len(b.places), func(i int) bool { return b.code+uint64(b.places[i].end) > pc })
	if i == len(b.places) {
		return place{}, false
	}
	return b.places[i], true
}
