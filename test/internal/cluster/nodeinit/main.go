// Nodeinit is process 1 of a test node. Started in new mount, PID, UTS and IPC
// namespaces, it waits for its input to close, which means that it has been put
// in the node's cgroups. It then sets the node up, closes its output, and idles.
//
// Usage:
//
//	nodeinit HOSTNAME STATE-DIR
package main

import (
	"io"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

// Namespaces belong to a thread, and others join those of the main one.
func init() { runtime.LockOSThread() }

func main() {
	log.SetFlags(0)
	if os.Getpid() != 1 || len(os.Args) != 3 {
		log.Fatal("nodeinit is run by the test harness, in namespaces of its own")
	}
	if err := setUp(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
	signal.Ignore(syscall.SIGCHLD) // The kernel then reaps orphans.
	os.Stdout.Close()
	os.Stderr.Close()
	for {
		time.Sleep(time.Hour)
	}
}

func setUp(hostname, stateDir string) error {
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	if err := syscall.Sethostname([]byte(hostname)); err != nil {
		return os.NewSyscallError("sethostname", err)
	}
	if err := syscall.Unshare(syscall.CLONE_NEWCGROUP); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	return mountAll(stateDir)
}
