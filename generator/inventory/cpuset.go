package inventory

import (
	"fmt"
	"iter"
	"math/bits"
	"strconv"
	"strings"

	"gresgen/internal/text"
)

// CPU is a Linux CPU number. Slurm's Cores= takes a Core instead.
type CPU int

// maxCPUs is twice what Linux can be built for.
const maxCPUs = 16384

// CPUSet is a set of Linux CPUs. Its text form is the kernel's: "0-15,32-47".
type CPUSet struct{ words []uint64 }

// ParseCPUSet reads a list such as "0-15,32-47".
func ParseCPUSet(list string) (CPUSet, error) {
	var set CPUSet
	if list = strings.TrimSpace(list); list == "" {
		return set, nil
	}
	for one := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(one), "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.Atoi(from)
		last, err2 := strconv.Atoi(to)
		if err1 != nil || err2 != nil || first > last || last >= maxCPUs {
			return CPUSet{}, fmt.Errorf("%s is no list of CPUs below %d, such as 0-15,32-47", text.Quote(list), maxCPUs)
		}
		for cpu := first; cpu <= last; {
			n := min(last+1-cpu, 64-cpu%64)
			set.Add(CPU(cpu))
			set.words[cpu/64] |= ^uint64(0) >> (64 - n) << (cpu % 64)
			cpu += n
		}
	}
	return set, nil
}

// Add puts cpu in the set.
func (s *CPUSet) Add(cpu CPU) {
	for int(cpu)/64 >= len(s.words) {
		s.words = append(s.words, 0)
	}
	s.words[cpu/64] |= 1 << (cpu % 64)
}

// Has reports whether cpu is in the set.
func (s CPUSet) Has(cpu CPU) bool {
	return cpu >= 0 && int(cpu)/64 < len(s.words) && s.words[cpu/64]&(1<<(cpu%64)) != 0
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

// All yields the CPUs in rising order.
func (s CPUSet) All() iter.Seq[CPU] {
	return func(yield func(CPU) bool) {
		for i, word := range s.words {
			for ; word != 0; word &= word - 1 {
				if !yield(CPU(i*64 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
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
