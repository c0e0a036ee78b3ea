package inflate

import "math/bits"

// An entry says what a code word means. From the lowest bit up: 8 bits for its size with that of
// the extra bits that follow it, 4 for its size alone, 4 for its kind, and 16 for its value.
type entry uint32

// The kinds. An entry that has none is of a word that must not occur.
const (
	isLiteral entry = 1 << (12 + iota)
	isMatch         // a length or a distance
	isEnd
)

func (e entry) size() uint { return uint(e & 63) }
func (e entry) value() int { return int(e >> 16) }

// number adds the extra bits to the value, given the bits that start with the word.
func (e entry) number(bits uint64) int {
	return e.value() + int(bits&(1<<e.size()-1)>>(e>>8&15))
}

func match(base, extraBits int) entry { return isMatch | entry(base<<16|extraBits) }

const (
	endOfBlock    = 256
	mostLiterals  = 288
	mostDistances = 32
)

func literalMeaning(symbol int) entry {
	switch n := symbol - endOfBlock - 1; {
	case symbol < endOfBlock:
		return isLiteral | entry(symbol<<16)
	case symbol == endOfBlock:
		return isEnd
	case n < 4:
		return match(3+n, 0)
	case n < 28:
		extra := n/4 - 1
		return match(3+(4+n%4)<<extra, extra)
	case n == 28:
		return match(258, 0)
	}
	return 0
}

func distanceMeaning(symbol int) entry {
	switch {
	case symbol < 2:
		return match(1+symbol, 0)
	case symbol < 30:
		extra := symbol/2 - 1
		return match(1+(2+symbol%2)<<extra, extra)
	}
	return 0
}

const (
	longestWord = 15
	tableBits   = 11
	tableMask   = 1<<tableBits - 1
)

// A code is a canonical Huffman code.
type code struct {
	table  [1 << tableBits]entry // by the next bits; 0 where they start a longer word, or none
	counts [longestWord + 1]int  // of the words, by their size
	sorted [mostLiterals]entry   // in the order of the words
}

// build takes the size of each symbol's word, or 0 if it has none. It reports whether there is room for them.
func (c *code) build(sizes []byte, meaning func(symbol int) entry) bool {
	*c = code{}
	for _, size := range sizes {
		c.counts[size]++
	}
	var words, places [longestWord + 2]int // by size: the next that is free
	for size := 1; size <= longestWord; size++ {
		if words[size]+c.counts[size] > 1<<size {
			return false
		}
		words[size+1] = 2 * (words[size] + c.counts[size])
		places[size+1] = places[size] + c.counts[size]
	}
	for symbol, size := range sizes {
		if size == 0 {
			continue
		}
		e := meaning(symbol) + entry(size)<<8 + entry(size)
		c.sorted[places[size]] = e
		first := int(bits.Reverse16(uint16(words[size])) >> (16 - size))
		for i := first; size <= tableBits && i < len(c.table); i += 1 << size {
			c.table[i] = e
		}
		places[size]++
		words[size]++
	}
	return true
}

// long finds a word bit by bit. It returns 0 if there is none.
func (c *code) long(bits uint64) entry {
	place, rank := 0, 0 // rank counts from the first word of the size
	for _, count := range c.counts[1:] {
		rank = 2*rank + int(bits&1)
		if rank < count {
			return c.sorted[place+rank]
		}
		bits >>= 1
		place += count
		rank -= count
	}
	return 0
}

func (x *Expander) fixedCodes() {
	var sizes [mostLiterals + mostDistances]byte
	for symbol := range sizes {
		switch {
		case symbol >= mostLiterals:
			sizes[symbol] = 5
		case symbol < 144, symbol >= 280:
			sizes[symbol] = 8
		case symbol < endOfBlock:
			sizes[symbol] = 9
		default:
			sizes[symbol] = 7
		}
	}
	x.setCodes(sizes[:], mostLiterals)
}

func (x *Expander) setCodes(sizes []byte, literals int) bool {
	return x.literals.build(sizes[:literals], literalMeaning) && x.distances.build(sizes[literals:], distanceMeaning)
}

// readCodes reads the head of a block that has codes of its own. Their sizes are written in a third code.
func (x *Expander) readCodes() bool {
	const again, fewZeros, manyZeros = 16, 17, 18
	order := [...]byte{again, fewZeros, manyZeros, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}
	literals := 257 + x.take(5)
	total := literals + 1 + x.take(5)
	var third [len(order)]byte
	for _, symbol := range order[:4+x.take(4)] {
		third[symbol] = byte(x.take(3))
	}
	if !x.literals.build(third[:], literalMeaning) {
		return false
	}
	sizes := make([]byte, 0, mostLiterals+mostDistances)
	for len(sizes) < total {
		e := x.literals.table[x.peek()&tableMask]
		x.take(e.size())
		size, times := byte(e.value()), 1
		switch {
		case e == 0, size == again && len(sizes) == 0:
			return false
		case size == again:
			size, times = sizes[len(sizes)-1], 3+x.take(2)
		case size == fewZeros:
			size, times = 0, 3+x.take(3)
		case size == manyZeros:
			size, times = 0, 11+x.take(7)
		}
		for range times {
			sizes = append(sizes, size)
		}
	}
	return len(sizes) == total && x.setCodes(sizes, literals)
}
