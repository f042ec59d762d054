// A service whose workers get stuck behind a mutex, and whose watchdog then logs every goroutine.
package main

import (
	"log"
	"runtime"
	"strings"
	"sync"
	"time"
)

var stock sync.Mutex

func restock(supplier chan int) {
	stock.Lock()
	defer stock.Unlock()
	<-supplier
}

func reserve(order int) {
	log.Printf("order %d received", order)
	stock.Lock()
	defer stock.Unlock()
}

func main() {
	log.SetPrefix("orders: ")
	log.SetFlags(log.LstdFlags | log.Lmicroseconds | log.Lmsgprefix)
	go restock(make(chan int))
	for order := 1; order <= 3; order++ {
		time.Sleep(100 * time.Millisecond)
		go reserve(order)
	}
	time.Sleep(time.Second)
	log.Print("no order was answered in 1s")
	stacks := make([]byte, 1<<20)
	for _, line := range strings.Split(string(stacks[:runtime.Stack(stacks, true)]), "\n") {
		log.Print(line)
	}
}
