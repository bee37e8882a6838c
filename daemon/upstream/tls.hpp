// TLS through OpenSSL, as a filter on bytes. It touches no socket.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "config/upstream.hpp"

struct ssl_ctx_st;
struct ssl_st;

namespace larder::upstream {

// The certificates of one [[upstream]]. Null if it has no TLS.
using Certificates = std::shared_ptr<ssl_ctx_st>;

Result<Certificates> load_certificates(const config::Upstream& settings);

class TlsSession {
 public:
  // The server's certificate must name one of the two. Clusters and Sentinels mostly announce
  // addresses, whereas certificates have the name that the operator knows.
  TlsSession(const Certificates& certificates, std::string host, std::string configured_name);

  // Takes bytes from the server, and appends their plain text to `plain`. A first call with no
  // bytes starts the handshake.
  Result<> decrypt(std::string_view bytes, std::string& plain);
  // Not before the server has proved who it is.
  bool can_encrypt() const { return verified_; }
  Result<> encrypt(std::string_view plain);
  // Adds what is to be sent to `bytes`.
  void take_output(std::string& bytes);

 private:
  Result<> verify_name();
  Error failure() const;

  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
  const std::string host_;
  const std::string configured_name_;
  bool verified_ = false;
};

}  // namespace larder::upstream
