// One exchange with the `subcuber run` process; server.py is the other end. Each has a connection of its own, so that
// threads and forks share none.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>

namespace subcuber::blas {
namespace {

// Its text is the reason why a call is passed on.
using Failure = std::runtime_error;

class Connection {
 public:
  enum Topic : char { kProduct = 'p', kModule = 'm', kStats = 't' };

  explicit Connection(Topic topic) : socket_{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)} {
    const char* const name = std::getenv("SUBCUBER_RUN_SOCKET");
    sockaddr_un address{AF_UNIX, {}};  // abstract: the name follows a zero byte
    require(name && std::strlen(name) < sizeof(address.sun_path));
    std::memcpy(address.sun_path + 1, name, std::strlen(name));
    const socklen_t length = offsetof(sockaddr_un, sun_path) + 1 + std::strlen(name);
    // Once the process is gone, anyone may take its name: to send us code, or to leave us waiting.
    const timeval patience{10, 0};
    setsockopt(socket_.number, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    require(!TEMP_FAILURE_RETRY(connect(socket_.number, reinterpret_cast<sockaddr*>(&address), length)));
    ucred peer;
    socklen_t size = sizeof(peer);
    require(!getsockopt(socket_.number, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == geteuid());
    write(topic);
  }

  template <class Plain>
  void write(const Plain& value) {
    require(TEMP_FAILURE_RETRY(send(socket_.number, &value, sizeof(value), MSG_NOSIGNAL)) == sizeof(value));
  }

  std::string read_to_end() {
    std::string all;
    char chunk[4096];
    while (const ssize_t count = TEMP_FAILURE_RETRY(recv(socket_.number, chunk, sizeof(chunk), 0))) {
      require(count > 0);
      all.append(chunk, count);
    }
    return all;
  }

  // The caller closes it.
  int read_file_descriptor() {
    char byte;
    iovec data{&byte, 1};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    msghdr message{};
    message.msg_iov = &data, message.msg_iovlen = 1;
    message.msg_control = control, message.msg_controllen = sizeof(control);
    require(TEMP_FAILURE_RETRY(recvmsg(socket_.number, &message, MSG_CMSG_CLOEXEC)) == 1 && CMSG_FIRSTHDR(&message));
    int descriptor;
    std::memcpy(&descriptor, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(descriptor));
    return descriptor;
  }

  static void require(bool holds) {
    if (!holds) throw Failure("the `subcuber run` process does not reply");
  }

 private:
  struct Socket {
    int number;
    ~Socket() { close(number); }
  } socket_;
};

}  // namespace
}  // namespace subcuber::blas
