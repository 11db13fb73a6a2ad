package slurm

import "strings"

// Detector is a value of AutoDetect=. The zero value is an absent or unknown one.
type Detector string

// The detectors that matter here. Other vendors' keep their own names.
const (
	DetectOff    Detector = "off"
	DetectNVML   Detector = "nvml"
	DetectNVIDIA Detector = "nvidia"
	DetectFull   Detector = "full"
)

// ParseDetector reads AutoDetect='s value, in which Slurm only looks for a word.
func ParseDetector(value string, version Version) Detector {
	if value == "" {
		return ""
	}
	value = strings.ToLower(value)
	if value == string(DetectOff) {
		return DetectOff
	}
	for _, word := range vocabularies[DetectorName] {
		if word.KnownTo(version) && strings.Contains(value, word.Name) {
			return Detector(word.Name)
		}
	}
	return ""
}

// On reports whether the detector looks for GPUs.
func (d Detector) On() bool { return d != "" && d != DetectOff }

// NVIDIA reports whether the detector finds NVIDIA's GPUs.
func (d Detector) NVIDIA() bool { return d == DetectNVML || d == DetectNVIDIA || d == DetectFull }

// DetectorOf returns the detector in force under a node's lines, and the line
// that sets it. The node's own setting beats the global one.
func DetectorOf(lines []*GresLine, version Version) (detector Detector, from *GresLine) {
	for _, line := range lines {
		stated := ParseDetector(line.AutoDetect, version)
		switch {
		case line.Global():
			detector = stated
			from = line
		case line.Scoped && stated != "":
			return stated, line
		}
	}
	return detector, from
}

// SameAs reports whether two values have the same effect.
func (d Detector) SameAs(other Detector) bool { return d == other || !d.On() && !other.On() }

// OrOff returns the value that says the same, and is not empty.
func (d Detector) OrOff() Detector {
	if d.On() {
		return d
	}
	return DetectOff
}
