// Compiled into each Stan program, so that it can evaluate its own density at many points.
//
// CmdStan reads the data and builds the model as usual. If BAYESTWIN_ANSWER is set, the program
// then answers requests on its standard streams until they close. Otherwise CmdStan carries on.
//
// A request is four doubles (what to do, the rows, the numbers in a row, and the numbers wanted
// for each) and then the rows. A row that Stan rejects is answered with NaN. A request for the
// REASON is answered with the bytes of Stan's message, one in each double.

#include <stan/model/model_header.hpp>
#include <stan/services/util/create_rng.hpp>

#include <cstdio>
#include <cstdlib>
#include <iostream>

namespace bayestwin {

enum Request { PARAMETERS, EVERYTHING, POSITION, DENSITY, UNCONSTRAINED_DENSITY, GRADIENT, REASON };

inline void compute(stan::model::model_base& model, int request, stan::rng_t& rng,
                    Eigen::VectorXd& given, Eigen::VectorXd& answer) {
  if (request == PARAMETERS || request == EVERYTHING) {
    model.write_array(rng, given, answer, request == EVERYTHING, request == EVERYTHING, nullptr);
  } else if (request == POSITION) {
    model.unconstrain_array(given, answer, nullptr);
  } else if (request == DENSITY || request == REASON) {
    answer(0) = model.log_prob(given, nullptr);
  } else if (request == UNCONSTRAINED_DENSITY) {
    answer(0) = model.log_prob_jacobian(given, nullptr);
  } else {
    auto log_density = [&](Eigen::Matrix<stan::math::var, -1, 1>& position) {
      return model.log_prob_propto_jacobian(position, nullptr);
    };
    double value;
    stan::math::gradient(log_density, given, value, answer);
  }
}

inline void print(const std::vector<std::string>& names) {
  for (const auto& name : names) std::cout << name << ' ';
  std::cout << std::endl;
}

inline void answer_requests(stan::model::model_base& model) {
  std::vector<std::string> parameters, everything, position;
  model.constrained_param_names(parameters, false, false);
  model.constrained_param_names(everything, true, true);
  model.unconstrained_param_names(position, false, false);
  std::cout << "\nbayestwin is ready\n";
  print(parameters), print(everything), print(position);

  stan::rng_t rng = stan::services::util::create_rng(0, 0);
  double head[4];
  while (std::fread(head, sizeof(double), 4, stdin) == 4) {
    const int count = head[1], width = head[2], wanted = head[3];
    Eigen::MatrixXd rows(width, count), answers(wanted, count);
    if (std::fread(rows.data(), sizeof(double), rows.size(), stdin) != size_t(rows.size())) return;
    for (int i = 0; i < rows.cols(); ++i) {
      Eigen::VectorXd given = rows.col(i), answer = Eigen::VectorXd::Constant(answers.rows(), NAN);
      try {
        compute(model, int(head[0]), rng, given, answer);
        if (head[0] == REASON) answer.setZero();
      } catch (const std::exception& error) {
        // Whatever was written before the rejection stays, and the rest is NaN.
        const std::string reason = error.what();
        for (int j = 0; head[0] == REASON && j < wanted; ++j) {
          answer(j) = size_t(j) < reason.size() ? static_cast<unsigned char>(reason[j]) : 0;
        }
      }
      if (answer.size() != answers.rows()) answer.setConstant(answers.rows(), NAN);
      answers.col(i) = answer;
    }
    std::fwrite(answers.data(), sizeof(double), answers.size(), stdout);
    std::fflush(stdout);
  }
}

}  // namespace bayestwin

stan::model::model_base& build_model(stan::io::var_context&, unsigned int, std::ostream*);

stan::model::model_base& new_model(stan::io::var_context& data, unsigned int seed,
                                   std::ostream* messages) {
  stan::model::model_base& model = build_model(data, seed, messages);
  if (std::getenv("BAYESTWIN_ANSWER")) {
    bayestwin::answer_requests(model);
    std::_Exit(0);
  }
  return model;
}

// The code that stanc generates follows this file, and its own `new_model` is the one called above.
#define new_model build_model
