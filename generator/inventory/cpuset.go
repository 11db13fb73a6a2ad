package inventory

import (
	"fmt"
	"iter"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"gresgen/internal/text"
)

// CPU is a Linux CPU number. Slurm's Cores= uses Core numbers instead.
type CPU int

// maxCPUs is twice the number of CPUs that Linux can be built for.
const maxCPUs = 16384

// wordSize is the number of CPUs in one word of a CPUSet, at one bit each.
const wordSize = 64

// CPUSet is a set of Linux CPUs. Its text form is the kernel's: "0-15,32-47".
type CPUSet struct{ words []uint64 }

// ParseCPUSet reads a list such as "0-15,32-47".
func ParseCPUSet(list string) (CPUSet, error) {
	var set CPUSet
	list = strings.TrimSpace(list)
	if list == "" {
		return set, nil
	}
	for item := range strings.SplitSeq(list, ",") {
		first, last, ok := parseCPURange(strings.TrimSpace(item))
		if !ok {
			return CPUSet{}, fmt.Errorf("%s is not a list of CPUs below %d, such as 0-15,32-47",
				text.Quote(list), maxCPUs)
		}
		set.addRange(first, last)
	}
	return set, nil
}

// parseCPURange reads "0-15" or "7".
func parseCPURange(item string) (first, last int, ok bool) {
	from, to, isRange := strings.Cut(item, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.Atoi(from)
	last, lastErr := strconv.Atoi(to)
	if firstErr != nil || lastErr != nil {
		return 0, 0, false
	}
	return first, last, first <= last && last < maxCPUs
}

// addRange fills a word at a time, because a fleet's inventories hold millions
// of CPUs, nearly all in long ranges.
func (s *CPUSet) addRange(first, last int) {
	s.growTo(CPU(last))
	for cpu := first; cpu <= last; {
		position := cpu % wordSize
		count := min(last+1-cpu, wordSize-position)
		s.words[cpu/wordSize] |= lowBits(count) << position
		cpu += count
	}
}

// lowBits returns a word in which the lowest count bits are set.
func lowBits(count int) uint64 { return math.MaxUint64 >> (wordSize - count) }

// bitOf returns the bit that stands for cpu in its word.
func bitOf(cpu CPU) uint64 { return 1 << (cpu % wordSize) }

// capacity returns a number that is higher than every CPU in the set.
func (s CPUSet) capacity() int { return len(s.words) * wordSize }

func (s *CPUSet) growTo(cpu CPU) {
	for int(cpu) >= s.capacity() {
		s.words = append(s.words, 0)
	}
}

// Add puts cpu in the set.
func (s *CPUSet) Add(cpu CPU) {
	s.growTo(cpu)
	s.words[cpu/wordSize] |= bitOf(cpu)
}

// Has reports whether cpu is in the set.
func (s CPUSet) Has(cpu CPU) bool {
	if cpu < 0 || int(cpu) >= s.capacity() {
		return false
	}
	return s.words[cpu/wordSize]&bitOf(cpu) != 0
}

// Len returns the number of CPUs in the set.
func (s CPUSet) Len() int {
	n := 0
	for _, word := range s.words {
		n += bits.OnesCount64(word)
	}
	return n
}

// IsZero reports whether the set is empty.
func (s CPUSet) IsZero() bool { return len(s.words) == 0 }

// All yields the CPUs in ascending order.
func (s CPUSet) All() iter.Seq[CPU] {
	return func(yield func(CPU) bool) {
		for i, word := range s.words {
			for word != 0 {
				cpu := CPU(i*wordSize + bits.TrailingZeros64(word))
				if !yield(cpu) {
					return
				}
				word &= word - 1 // Clear the lowest set bit, which is the CPU just yielded.
			}
		}
	}
}

// lowest returns the lowest CPU, or -1 if the set is empty.
func (s CPUSet) lowest() CPU {
	for cpu := range s.All() {
		return cpu
	}
	return -1
}

// Intersect returns the CPUs that are in both sets.
func (s CPUSet) Intersect(other CPUSet) CPUSet {
	var both CPUSet
	for cpu := range s.All() {
		if other.Has(cpu) {
			both.Add(cpu)
		}
	}
	return both
}

func (s CPUSet) String() string { return text.Ranges(s.All()) }

// MarshalText writes the kernel's list form.
func (s CPUSet) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads the kernel's list form.
func (s *CPUSet) UnmarshalText(data []byte) (err error) {
	*s, err = ParseCPUSet(string(data))
	return err
}
