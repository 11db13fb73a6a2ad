package slurm

// How AutoDetect turns a GPU's Linux CPU numbers into Slurm's core numbers, and where that goes wrong.

import (
	"slices"

	"gresgen/generator/inventory"
)

// detectedCores returns the cores that AutoDetect finds near a GPU.
func (n *Node) detectedCores(gpu *inventory.GPU) []inventory.Core {
	registersHardware := n.Sockets*n.CoresPerSocket == n.Layout.Cores() && n.ThreadsPerCore == n.Layout.ThreadsPerCore
	if n.DetectsTrueCores || registersHardware && !n.HasGapInCPUNumbers() {
		return n.Layout.CoresOf(gpu.CPUs)
	}
	return n.misreadCores(gpu.CPUs)
}

// misreadCores is Slurm's xcpuinfo_mac_to_abs. It visits the cores and threads that slurmd
// registers, but steps by the hardware's threads, so it skips CPUs where the two differ.
func (n *Node) misreadCores(cpus inventory.CPUSet) (cores []inventory.Core) {
	registeredCores := n.Sockets * n.CoresPerSocket
	numberOf := func(core, thread int) int { return (core*n.threadsOfSlurmd() + thread) % n.Layout.Threads }
	abstract := n.abstractNumbers()
	isNear := map[int]bool{}
	for core := range registeredCores {
		for thread := range n.ThreadsPerCore {
			cpu := inventory.CPU(numberOf(core, thread))
			if number, isUsed := abstract[cpu]; isUsed && cpus.Has(cpu) {
				isNear[number] = true
			}
		}
	}
	for core := range registeredCores {
		for thread := range n.ThreadsPerCore {
			if isNear[numberOf(core, thread)] {
				cores = append(cores, inventory.Core(core))
				break
			}
		}
	}
	return cores
}

// threadsOfSlurmd is how many threads slurmd takes a core of the hardware to have.
func (n *Node) threadsOfSlurmd() int {
	if n.takesCPUsForSockets() {
		return 1
	}
	return n.Layout.ThreadsPerCore
}

// abstractNumbers returns Slurm's own number for each CPU that it uses: core by core, then thread by thread.
func (n *Node) abstractNumbers() map[inventory.CPU]int {
	numbers := map[inventory.CPU]int{}
	threadsSeen := map[inventory.Core]int{}
	for _, cpus := range n.Inv.CPU.Packages {
		for cpu := range cpus.All() {
			var alone inventory.CPUSet
			alone.Add(cpu)
			for _, core := range n.Layout.CoresOf(alone) {
				numbers[cpu] = int(core)*n.Layout.ThreadsPerCore + threadsSeen[core]
				threadsSeen[core]++
			}
		}
	}
	return numbers
}

// cannotPlace reports whether NVML's detector drops a GPU because of its CPU numbers.
// The mask that removes efficiency cores also removes the numbers that would do that.
func (n *Node) cannotPlace(gpu *inventory.GPU) bool {
	masksCPUs := n.Version.Has(IgnoresEfficiencyCores) && !n.hasParameter(allowECores)
	if n.Detector != DetectNVML || n.DetectsTrueCores || masksCPUs {
		return false
	}
	return n.reachesPastOnlineCount(gpu.CPUs)
}

// HasGapInCPUNumbers reports whether offline CPUs can mislead AutoDetect on the node.
func (n *Node) HasGapInCPUNumbers() bool {
	return slices.ContainsFunc(n.Inv.CPU.Packages, n.reachesPastOnlineCount)
}

// reachesPastOnlineCount reports whether xcpuinfo_mac_to_abs fails on some CPUs.
// It has room only for the numbers below the count of online CPUs.
func (n *Node) reachesPastOnlineCount(cpus inventory.CPUSet) bool {
	online := n.onlineCPUs()
	for cpu := range cpus.All() {
		if int(cpu) >= online {
			return true
		}
	}
	return false
}

func (n *Node) onlineCPUs() (count int) {
	for _, cpus := range n.Inv.CPU.Packages {
		count += cpus.Len()
	}
	return count
}
