"""The bootstrap filter of the particles package."""

import particles
from particles import distributions, state_space_models

import work


class Quadratic(state_space_models.StateSpaceModel):
    def PX0(self):
        return distributions.Uniform(-1, 1)

    def PX(self, t, xp):
        return distributions.Normal(1 - 1.7 * xp**2, 0.01)

    def PY(self, t, xp, x):
        return distributions.Normal(x, 0.1)


def particle_filter(rows, count):
    model = state_space_models.Bootstrap(ssm=Quadratic(), data=work.quadratic(rows, 1.7, 0.01))

    def run():
        smc = particles.SMC(fk=model, N=count, collect="off")
        smc.run()
        return smc.logLt

    return work.time_filter(run, rows * count)


if __name__ == "__main__":
    work.serve(globals())
