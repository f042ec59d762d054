// A program whose goroutines are parked in many ways. It writes its own dump to dump.txt on SIGQUIT.
package main

import (
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

type shelf[T any] struct{ items chan T }

func (s *shelf[T]) take() T { return <-s.items }

func inner(lock *sync.Mutex) { lock.Lock() }
func outer(lock *sync.Mutex) { inner(lock) }

func descend(depth int) {
	if depth == 0 {
		select {}
	}
	descend(depth - 1)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	syscall.Dup3(int(must(os.Create("dump.txt")).Fd()), 2, 0)
	var lock sync.Mutex
	var shared sync.RWMutex
	var group sync.WaitGroup
	var pipe [2]int
	lock.Lock()
	shared.Lock()
	group.Add(1)
	syscall.Pipe(pipe[:])
	listener := must(net.Listen("unix", "socket"))
	for i := 0; i < 3; i++ {
		go outer(&lock)
	}
	go shared.RLock()
	go group.Wait()
	go descend(30)
	go listener.Accept()
	go time.Sleep(time.Hour)
	go syscall.Read(pipe[0], make([]byte, 1))
	go (&shelf[string]{make(chan string)}).take()
	go func() { make(chan int) <- 1 }()
	go func() {
		defer func() { <-make(chan int) }()
		var missing *int
		fmt.Println(*missing)
	}()
	go func() {}()
	time.Sleep(200 * time.Millisecond)
	fmt.Println("ready")
	time.Sleep(time.Hour)
}
