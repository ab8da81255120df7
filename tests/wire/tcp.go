package wire

import (
	"io"
	"net"
	"sync"
	"time"
)

func (e *exchangeRun) talkTCP(conn *net.TCPConn) {
	up := e.Up.content(e.Opening)
	down := e.Down.content("")
	e.noteAddress(&e.clientIP, conn.LocalAddr())
	if e.Ending == ServerRefuses {
		// Only the first call after a reset reports it, so the two do not run at once.
		err := e.Up.write(conn, up)
		if err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
		e.clientSaw("%s", describe(err))
		return
	}
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		time.Sleep(e.Up.Delay)
		_ = e.Up.write(conn, up) // the server's sighting shows a failure
		if e.Ending == Complete || e.Ending == ClientHalfCloses {
			_ = conn.CloseWrite()
		}
	})
	if e.Ending == ClientCloses {
		return
	}
	if e.Ending != ClientResets && e.Ending != ServerResets {
		e.clientSaw("%s", e.Down.read(conn, down))
		e.clientHasAnswer.raise()
		return
	}

	e.clientSaw("%s", e.Down.read(io.LimitReader(conn, int64(len(down))), down))
	e.clientHasAnswer.raise()
	if e.Ending == ServerResets {
		e.clientSaw("%s", Message{}.read(conn, nil))
		return
	}
	e.serverHasRequest.await(hangsAfter)
	reset(conn)
}

func (e *exchangeRun) serveTCP(socket net.Listener) {
	accepted, err := socket.Accept()
	if err != nil {
		return
	}
	e.began.raise()
	defer e.serverDone.raise()
	conn, _ := accepted.(*net.TCPConn) // every path listens on TCP
	defer conn.Close()
	e.noteAddress(&e.peerIP, conn.RemoteAddr())
	_ = conn.SetDeadline(time.Now().Add(hangsAfter))
	up := e.Up.content(e.Opening)
	answer := func() {
		time.Sleep(e.Down.Delay)
		_ = e.Down.write(conn, e.Down.content("")) // the client's sighting shows a failure
	}

	switch e.Ending {
	case Complete:
		var writing sync.WaitGroup
		writing.Go(func() {
			answer()
			_ = conn.CloseWrite()
		})
		e.serverSaw("%s", e.Up.read(conn, up))
		writing.Wait()
	case ClientCloses:
		e.serverSaw("%s", e.Up.read(conn, up))
	case ClientHalfCloses:
		e.serverSaw("%s", e.Up.read(conn, up))
		answer()
	default:
		e.serverSaw("%s", e.Up.read(io.LimitReader(conn, int64(len(up))), up))
		e.serverHasRequest.raise()
		answer()
	}

	switch e.Ending {
	case ClientResets:
		e.serverSaw("%s", Message{}.read(conn, nil))
	case ServerResets:
		e.clientHasAnswer.await(hangsAfter)
		reset(conn)
	}
}
