from .answerer import Answerer as Answerer
from .answerer import Prediction as Prediction
from .config import ParserConfig as ParserConfig
from .errors import ParserError as ParserError
from .mixing import mix as mix
from .parsing.parser import Parse as Parse
from .parsing.parser import Parser as Parser
from .parsing.training import train_parser as train_parser
